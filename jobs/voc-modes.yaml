# ical compare jobs/voc-modes.yaml
#
# Whether hypotheses help a frozen ResNet-18, by cross-validation on trainval. The second and third arms are controls:
# the first runs the network on more pixels than a warped image has, and that alone might explain a gain.
# Hardware: two cores, for a few hundred images; more for all of VOC 2007.
# Expect: boxes gain five points of mAP or more over the whole image. docs/results.md has the result on 370 images.
data:
  name: voc2007
model:
  name: timm:resnet18.a1_in1k
compare:
  folds: 5
  arms:
    shared: {}
    whole-own-size: {hypotheses.mode: whole, hypotheses.own_size: true}
    whole-enlarged: {hypotheses.mode: whole, hypotheses.own_size: true, hypotheses.scale: 1.3}
    whole-224: {hypotheses.mode: whole}
    not-enlarged: {hypotheses.scale: 1}
    ten-clusters: {hypotheses.clusters: 10}
    no-image-stage: {hypotheses.stages: hypothesis}
    no-hypothesis-stage: {hypotheses.stages: image}
    raw-features: {hypotheses.normalise: false}
    squared: {loss.name: squared}
    asymmetric: {loss.name: asymmetric}
    ical: {loss.name: ical}
