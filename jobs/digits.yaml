# ical train jobs/digits.yaml
#
# The demo: scikit-learn's 1,797 handwritten digits under a small CNN, so nothing is downloaded.
# Under a minute on two cores, most of it Ray starting. Test accuracy is 0.97 or more.
data:
  name: digits
loss:
  name: ical
scaling:
  workers: 2
  use_gpu: false
