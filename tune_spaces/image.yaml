# ical tune tune_spaces/image.yaml
#
# ResNet-20's learning rate, weight decay and augmentation together with ICAL's λ, on CIFAR-10.
# Hardware: a GPU or a cluster. Each of the 20 trials takes about an hour on one core.
# Expect: a winner, and the command that compares it with the default recipe.
job:
  data:
    name: cifar10
  model:
    name: resnet-20
  loss:
    name: ical

first:
  - {loss.name: softmax}  # the control: the default recipe
  - {loss.name: ical}

space:
  loss.lambda: {log_uniform: [0.01, 10]}
  train.learning_rate: {log_uniform: [0.03, 0.5]}
  train.weight_decay: {log_uniform: [1e-4, 2e-3]}
  train.augment: {choice: [flip, crop-flip, crop-flip-erase]}
