# ical train jobs/digits.yaml
#
# The demo: scikit-learn's 1,797 handwritten digits under a small CNN, on two DDP workers. Nothing is downloaded.
# Hardware: two cores, for under a minute, most of it Ray starting.
# Expect: a test accuracy of 0.97 or more.
data:
  name: digits
loss:
  name: ical
scaling:
  workers: 2
  use_gpu: false
