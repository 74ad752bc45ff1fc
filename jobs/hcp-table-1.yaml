# ical compare jobs/hcp-table-1.yaml
#
# The HCP supplement's Table 1: hypothesis fine-tuning with and without image fine-tuning before it.
# Hardware: a GPU, for 6 trials of up to 120 epochs, and 8 GB of storage for each set of ten crops an image.
# Expect: the supplement's mAPs are 81.5 with image fine-tuning and 77.5 without.
data:
  name: voc2007
model:
  name: torchvision:alexnet
  args: {size: 227}
hypotheses:
  mode: crops
  generator: bing
  normalise: false
loss:
  name: squared
train:
  epochs: 60
  batch_size: 16
  optimizer: sgd
  learning_rate: 0.01
  conv_rate_factor: 0.1
  fc_rate_factor: 0.2
  momentum: 0.9
  weight_decay: 5e-4
  schedule: thirds
compare:
  seeds: 3
  arms:
    with-image-stage: {}
    without-image-stage: {hypotheses.stages: hypothesis}
  published:
    voc2007:
      "torchvision:alexnet": {with-image-stage: 0.815, without-image-stage: 0.775}
