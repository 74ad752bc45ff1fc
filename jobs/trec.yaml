# ical train jobs/trec.yaml
#
# CNN-rand with ICAL on TREC's questions, with the paper's settings. The two files are downloaded (360 kB).
# About a minute and a half on two cores. Test accuracy is about 0.90.
data:
  name: trec
model:
  name: cnn-rand
loss:
  name: ical
scaling:
  workers: 2
