# ical compare jobs/ical-table-2-plain.yaml
#
# The ICAL paper's Table 2, in its columns without augmentation: C10 and C100. ical-table-2.yaml has the others.
# Hardware: a cluster of GPUs, for 48 trials of 300 epochs. For one cell, add 'compare.only=[cifar100,resnet-110]'.
# Expect: the paper's gains are 0.25 to 1.7 points, the largest for ResNet-110 on CIFAR-100.
#
# Unlike the paper's, the momentum is Nesterov's and undamped, and a tenth of the training rows chooses the epoch.
train:
  epochs: 300
  batch_size: 128
  optimizer: sgd
  learning_rate: 0.1
  momentum: 0.9
  weight_decay: 1e-4
  schedule: step
  augment: none
loss:
  lambda: 1.0
compare:
  seeds: 3
  losses: [softmax, ical]
  data: [cifar10, cifar100]
  models:
    densenet-bc-100-12: {train.batch_size: 64, model.args.dropout: 0.2}  # as its authors train it unaugmented
    resnet-110: {}
    resnext-29-8x64d: {}
    wrn-28-10: {}
  published:
    cifar10:
      densenet-bc-100-12: {softmax: 0.9408, ical: 0.9446}
      resnet-110: {softmax: 0.9031, ical: 0.9098}
      resnext-29-8x64d: {softmax: 0.9236, ical: 0.9268}
      wrn-28-10: {softmax: 0.9316, ical: 0.9353}
    cifar100:
      densenet-bc-100-12: {softmax: 0.7585, ical: 0.7610}
      resnet-110: {softmax: 0.6882, ical: 0.7048}
      resnext-29-8x64d: {softmax: 0.7333, ical: 0.7362}
      wrn-28-10: {softmax: 0.7577, ical: 0.7674}
