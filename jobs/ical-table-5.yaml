# ical compare jobs/ical-table-5.yaml
#
# The ICAL paper's Table 5: ICAL's λ against L-Softmax's m on the L-Softmax networks, without augmentation.
# Hardware: GPUs, for 66 trials of 100 epochs. For a part, add 'compare.only=[cifar10,softmax,m-4,lambda-1.6]'.
# Expect: the paper has ICAL 2.1 points above softmax on CIFAR-10 and 3.8 on CIFAR-100, but quotes every other row from
# L-Softmax's paper. Here all are trained alike. docs/results.md has a smaller experiment.
#
# A run has L-Softmax's length, about 18,000 steps, with the ICAL paper's schedule. rcnn and genpool are approximate.
# Unlike the paper's, the momentum is Nesterov's and undamped, and a tenth of the training rows chooses the epoch.
train:
  epochs: 100
  batch_size: 256
  optimizer: sgd
  learning_rate: 0.1
  momentum: 0.9
  weight_decay: 5e-4
  schedule: step
  augment: none
compare:
  seeds: 3
  data:
    cifar10: {model.name: lsoftmax-cifar10}
    cifar100: {model.name: lsoftmax-cifar100}
  arms:
    softmax: {}
    hinge: {loss.name: hinge}
    m-2: {loss.name: lsoftmax, loss.margin: 2}
    m-3: {loss.name: lsoftmax, loss.margin: 3}
    m-4: {loss.name: lsoftmax, loss.margin: 4}
    lambda-1.4: {loss.name: ical, loss.lambda: 1.4}
    lambda-1.6: {loss.name: ical, loss.lambda: 1.6}
    lambda-1.8: {loss.name: ical, loss.lambda: 1.8}
    lambda-2.0: {loss.name: ical, loss.lambda: 2.0}
    rcnn:  # without BatchNorm it diverges under SGD at this learning rate
      {model.name: rcnn, train.optimizer: adamw, train.learning_rate: 0.001, train.momentum: 0, train.weight_decay: 0.01}
    genpool: {model.name: genpool}
  published:
    cifar10:
      lsoftmax-cifar10:
        softmax: 0.9095
        hinge: 0.9009
        m-2: 0.9227
        m-3: 0.9234
        m-4: 0.9242
        lambda-1.4: 0.9299
        lambda-1.6: 0.9306
        lambda-1.8: 0.9304
        lambda-2.0: 0.9301
      rcnn: {rcnn: 0.9131}
      genpool: {genpool: 0.9238}
    cifar100:
      lsoftmax-cifar100:
        softmax: 0.6726
        hinge: 0.6710
        m-2: 0.7005
        m-3: 0.7013
        m-4: 0.7047
        lambda-1.4: 0.7094
        lambda-1.6: 0.7109
        lambda-1.8: 0.7098
        lambda-2.0: 0.7095
      rcnn: {rcnn: 0.6825}
      genpool: {genpool: 0.6763}
