# ical tune tune_spaces/figure_2.yaml
#
# The grid of the ICAL paper's Figure 2: the L-Softmax network on CIFAR-10 without augmentation, for each m and for
# λ from 1.4 to 2.0.
# Hardware: a GPU, for eight trials of 100 epochs.
# Expect: the paper reports 0.9242 at m = 4 and 0.9306 at λ = 1.6, on test rows; this search draws validation scores.
job: ../jobs/cifar10-lsoftmax-net.yaml

tune:
  early_stopping: false  # every point of the figure needs its whole run

first:
  - {loss.name: softmax}

space:
  loss.name:
    grid:
      lsoftmax:
        loss.margin: {grid: [2, 3, 4]}
      ical:
        loss.lambda: {grid: [1.4, 1.6, 1.8, 2.0]}
