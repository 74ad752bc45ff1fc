# ical compare jobs/ical-table-2.yaml
#
# The ICAL paper's Table 2, in the columns F-MNIST, C10+ and C100+. ical-table-2-plain.yaml has the others.
# Hardware: a cluster of GPUs, for 72 trials of 300 epochs. For one cell, add 'compare.only=[cifar10,resnet-110]'.
# Expect: the paper's gains are 0.02 to 0.8 points, so three seeds may leave many cells inconclusive.
#
# The paper gives neither epochs nor batch sizes: these are the networks' usual ones. Its WRN figures are those that
# were published with Random Erasing, and its ResNet-110 may be resnet-164: see docs/models.md. F-MNIST has no "+"
# there, but those WRN figures come from crops and flips, so it is augmented here.
# Unlike the paper's, the momentum is Nesterov's and undamped, and a tenth of the training rows chooses the epoch.
train:
  epochs: 300
  batch_size: 128
  optimizer: sgd
  learning_rate: 0.1
  momentum: 0.9
  weight_decay: 1e-4
  schedule: step
  augment: crop-flip
loss:
  lambda: 1.0
compare:
  seeds: 3
  losses: [softmax, ical]
  data:
    fashion-mnist: {loss.lambda: 1.5}
    cifar10: {}
    cifar100: {}
  models:
    densenet-bc-100-12: {train.batch_size: 64}
    resnet-110: {}
    resnext-29-8x64d: {}
    wrn-28-10: {train.augment: crop-flip-erase}
  published:
    fashion-mnist:
      densenet-bc-100-12: {softmax: 0.9535, ical: 0.9557}
      resnet-110: {softmax: 0.9510, ical: 0.9558}
      resnext-29-8x64d: {softmax: 0.9544, ical: 0.9553}
      wrn-28-10: {softmax: 0.9635, ical: 0.9651}
    cifar10:
      densenet-bc-100-12: {softmax: 0.9549, ical: 0.9551}
      resnet-110: {softmax: 0.9505, ical: 0.9542}
      resnext-29-8x64d: {softmax: 0.9635, ical: 0.9663}
      wrn-28-10: {softmax: 0.9692, ical: 0.9714}
    cifar100:
      densenet-bc-100-12: {softmax: 0.7773, ical: 0.7784}
      resnet-110: {softmax: 0.7685, ical: 0.7764}
      resnext-29-8x64d: {softmax: 0.8223, ical: 0.8265}
      wrn-28-10: {softmax: 0.8227, ical: 0.8266}
