# ical train jobs/cifar10-frozen.yaml
#
# A head on a frozen, pretrained ResNet-18. The features are computed once, and later runs reuse them.
# For fine-tuning instead, add model.freeze=false.
# Hardware: CPUs will do. The time is that of passing each image through the network once.
# Expect: on a fifth of CIFAR-10, a test accuracy of about 0.85. docs/performance.md has the time.
data:
  name: cifar10
model:
  name: timm:resnet18.a1_in1k
  freeze: true
  centre_crop: true
loss:
  name: ical
train:
  keep: best
