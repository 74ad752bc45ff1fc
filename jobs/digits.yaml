# ical train jobs/digits.yaml
#
# The demo: scikit-learn's 1,797 handwritten digits, so nothing is downloaded.
# Under a minute on two cores, most of it Ray starting. Test accuracy is 0.97 or more.
data:
  name: digits
model:
  name: small-cnn
loss:
  name: ical
scaling:
  workers: 2
  use_gpu: false
