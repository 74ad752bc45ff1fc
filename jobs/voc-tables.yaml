# ical compare jobs/voc-tables.yaml
#
# The questions of the HCP supplement's Tables 1 to 5, as a smaller experiment: a head on a frozen ResNet-18, whose
# boxes are pooled from one feature map. The baseline has the supplement's generator, clusters and loss.
# For one table, add 'compare.only=[hcp,uniform,gaussian,edgeboxes]'.
# Hardware: two cores take 15 minutes for 600 images, most of it for the four generators' boxes and features.
# Expect: on those, an mAP of about 0.82 and no verdict. docs/results.md has the table.
data:
  name: voc2007
model:
  name: timm:resnet18.a1_in1k
hypotheses:
  generator: bing
  clusters: 10
loss:
  name: squared
compare:
  seeds: 5
  arms:
    hcp: {}
    # Tables 1 and 2
    without-image-stage: {hypotheses.stages: hypothesis}
    500-hypotheses: {hypotheses.stages: image}
    single-image: {hypotheses.mode: whole}
    # Table 3, and ICAL's term
    cross-entropy: {loss.name: cross-entropy}
    squared-hinge: {loss.name: squared-hinge}
    label-wise: {loss.name: label-wise}
    pairwise-ranking: {loss.name: pairwise-ranking}
    squared-ical: {loss.lambda: 1.0}
    # Table 4
    uniform: {hypotheses.generator: uniform}
    gaussian: {hypotheses.generator: gaussian}
    edgeboxes: {hypotheses.generator: edgeboxes}
    # Table 5
    5-clusters: {hypotheses.clusters: 5}
    15-clusters: {hypotheses.clusters: 15}
