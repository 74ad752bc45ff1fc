# ical compare jobs/hcp-table-5.yaml
#
# The HCP supplement's Table 5: the number of clusters, for two generators and two networks. Its EdgeBoxes had
# structured edges, so add hypotheses.edge_model=FILE to match it.
# Hardware: a GPU, for 36 trials of up to 120 epochs, and 8 GB of storage for each set of ten crops an image.
# Expect: the supplement's mAPs are 81.4 to 82.7 on AlexNet and 88.5 to 90.9 on VGG-16, rising with the clusters.
data:
  name: voc2007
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
  models:
    "torchvision:alexnet": {model.args.size: 227}
    "torchvision:vgg16": {}
  arms:
    bing-10: {}
    bing-5: {hypotheses.clusters: 5}
    bing-15: {hypotheses.clusters: 15}
    edgeboxes-5: {hypotheses.generator: edgeboxes, hypotheses.clusters: 5}
    edgeboxes-10: {hypotheses.generator: edgeboxes}
    edgeboxes-15: {hypotheses.generator: edgeboxes, hypotheses.clusters: 15}
  published:
    voc2007:
      "torchvision:alexnet":
        {bing-5: 0.814, bing-10: 0.815, bing-15: 0.822, edgeboxes-5: 0.817, edgeboxes-10: 0.823, edgeboxes-15: 0.827}
      "torchvision:vgg16":
        {bing-5: 0.885, bing-10: 0.901, bing-15: 0.906, edgeboxes-5: 0.894, edgeboxes-10: 0.903, edgeboxes-15: 0.909}
