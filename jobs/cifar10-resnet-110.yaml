# ical train jobs/cifar10-resnet-110.yaml
#
# One model of the ICAL paper's Table 2, in the column C10+. ical-table-2.yaml has the other cells' settings.
# Hardware: a GPU, for hours.
# Expect: the paper reports 0.9542, which may be the 164-layer network's: see docs/models.md.
#
# Unlike the paper's, the momentum is Nesterov's and undamped, and a tenth of the training rows chooses the epoch.
data:
  name: cifar10
model:
  name: resnet-110
loss:
  name: ical
train:
  epochs: 300
  batch_size: 128
  optimizer: sgd
  learning_rate: 0.1
  momentum: 0.9
  weight_decay: 1e-4
  schedule: step
  augment: crop-flip
