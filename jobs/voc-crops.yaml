# ical train jobs/voc-crops.yaml
#
# HCP as the paper runs it, on two workers: Ray Data warps ten crops of each image, the whole network is fine-tuned on
# them, and scoring passes every box through it. The crops are smaller and fewer than the paper's, to suit a CPU.
# Hardware: two cores, for a few hundred images; more for all of VOC 2007.
# Expect: on a part of VOC 2007 with 600 images, a test mAP of about 0.80. The default mode scores more there, and
# sooner: docs/performance.md has both.
data:
  name: voc2007
model:
  name: timm:resnet18.a1_in1k
  args: {size: 160}
hypotheses:
  mode: crops
  count: 100
train:
  epochs: 4
scaling:
  workers: 2
