# ical train jobs/trec.yaml
#
# CNN-rand with ICAL on TREC's questions, with the paper's settings. The two files are downloaded (360 kB).
# Hardware: two cores, for a minute and a half at most.
# Expect: a test accuracy of about 0.90.
data:
  name: trec
model:
  name: cnn-rand
loss:
  name: ical
scaling:
  workers: 2
