# ical compare jobs/hcp-table-4.yaml
#
# The HCP supplement's Table 4: its four generators. Its "Random" is gaussian. Its EdgeBoxes had structured edges, so
# add hypotheses.edge_model=FILE to match it.
# It needs a GPU, and has been run here only shrunk and untrained.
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
