# ical train jobs/trec.yaml
#
# CNN-rand with ICAL on TREC's questions, with the paper's settings. The two files are downloaded (360 kB).
# Hardware: two cores, for about a minute and a half with scaling.backend=ray.
# Expect: a test accuracy of about 0.90.
data:
  name: trec
model:
  name: cnn-rand
loss:
  name: ical
scaling:
  workers: 2
