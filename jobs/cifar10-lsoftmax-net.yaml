# ical train jobs/cifar10-lsoftmax-net.yaml
#
# One model of the ICAL paper's Table 5 and Figure 2, with its best λ. The run has L-Softmax's length, about 18,000
# steps, with the ICAL paper's schedule.
# Hardware: a GPU.
# Expect: the paper reports 0.9306.
#
# Unlike the paper's, the momentum is Nesterov's and undamped, and a tenth of the training rows chooses the epoch.
data:
  name: cifar10
model:
  name: lsoftmax-cifar10
loss:
  name: ical
  lambda: 1.6
train:
  epochs: 100
  batch_size: 256
  optimizer: sgd
  learning_rate: 0.1
  momentum: 0.9
  weight_decay: 5e-4
  schedule: step
  augment: none
