# ical train jobs/cifar10-resnet-110.yaml
#
# The ICAL paper's image recipe, for the C10+ column of its Table 2, where it reports 0.9542. It needs a GPU and
# hours, and has been run here only shrunk. The paper's figure may be that of the 164-layer network: see docs/models.md.
#
# The same file serves the other cells. Override model.name, data.name (with loss.lambda=1.5 for fashion-mnist), and
# train.augment=none for the columns without "+". DenseNet takes train.batch_size=64, and model.args.dropout=0.2 when
# unaugmented. rcnn diverges under this recipe: leave it its own.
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
