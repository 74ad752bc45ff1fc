# ical compare jobs/hcp-table-3.yaml
#
# The HCP supplement's Table 3: its five losses. Its hinge loss is the squared one. The last three sum over classes or
# pairs, and so have larger gradients. It gives no learning rates for them: a tenth of the others' is a guess.
# Hardware: a GPU, for 15 trials of up to 120 epochs, and 8 GB of storage for each set of ten crops an image.
# Expect: the supplement's mAPs are 81.5 for the squared loss, and 1.3 to 3.1 points less for the others.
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
    squared: {}
    cross-entropy: {loss.name: cross-entropy}
    squared-hinge: {loss.name: squared-hinge, train.learning_rate: 0.001}
    label-wise: {loss.name: label-wise, train.learning_rate: 0.001}
    pairwise-ranking: {loss.name: pairwise-ranking, train.learning_rate: 0.001}
  published:
    voc2007:
      "torchvision:alexnet":
        {squared: 0.815, cross-entropy: 0.802, squared-hinge: 0.799, label-wise: 0.789, pairwise-ranking: 0.784}
