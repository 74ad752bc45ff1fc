# ical compare jobs/voc-defaults.yaml
#
# HCP's default, a frozen DINOv2-S under fixed boxes, against its alternatives, by cross-validation on trainval.
# Hardware: two cores, for a few hundred images; more for all of VOC 2007.
# Expect: boxes gain some points of mAP over the whole image, and proposals gain nothing over the grid.
# docs/results.md has the result on 370 images.
data:
  name: voc2007
compare:
  folds: 5
  arms:
    grid: {}
    whole: {hypotheses.mode: whole}
    edgeboxes: {hypotheses.generator: edgeboxes}
    no-image-stage: {hypotheses.stages: hypothesis}
    no-hypothesis-stage: {hypotheses.stages: image}
