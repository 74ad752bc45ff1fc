# ical compare jobs/hcp-table-2.yaml
#
# The HCP supplement's Table 2: image fine-tuning alone, scored on one image and on 500 hypotheses, against HCP.
# Hardware: a GPU, for 9 trials of up to 120 epochs, and 8 GB of storage for each set of ten crops an image.
# Expect: the supplement's mAPs are 74.4, 75.5 and 81.5.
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
    single-image: {hypotheses.mode: whole}
    500-hypotheses: {hypotheses.stages: image}
    hcp: {}
  published:
    voc2007:
      "torchvision:alexnet": {single-image: 0.744, 500-hypotheses: 0.755, hcp: 0.815}
