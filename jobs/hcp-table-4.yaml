# ical compare jobs/hcp-table-4.yaml
#
# The HCP supplement's Table 4: its four generators. Its "Random" is gaussian. Its EdgeBoxes had structured edges, so
# add hypotheses.edge_model=FILE to match it.
# Hardware: a GPU, for 12 trials of up to 120 epochs, and 8 GB of storage for each set of ten crops an image.
# Expect: the supplement's mAPs are 80.6 to 82.3, with EdgeBoxes first.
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
    uniform: {hypotheses.generator: uniform}
    gaussian: {hypotheses.generator: gaussian}
    bing: {}
    edgeboxes: {hypotheses.generator: edgeboxes}
  published:
    voc2007:
      "torchvision:alexnet": {uniform: 0.806, gaussian: 0.809, bing: 0.815, edgeboxes: 0.823}
