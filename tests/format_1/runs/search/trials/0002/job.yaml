storage: /srv/ical/runs
tracking:
  experiment: ical
data:
  path: /srv/ical/data/tickets.csv
  text_column: text
  label_column: label
  similar_labels: refuse
  quoted: true
  skip_bad_images: false
  max_tokens: 40
model:
  name: cnn-rand
  args:
    dim: 4
    windows:
    - 3
    - 4
    - 5
    maps: 2
    dropout: 0.5
  freeze: false
  adapter: false
  head: linear
  head_scale: 30.0
loss:
  name: ical
  lambda: 0.1783
  class_weights: equal
train:
  epochs: 4
  batch_size: 10
  seed: 0
  optimizer: adadelta
  learning_rate: 1.0
  schedule: constant
  momentum: 0.0
  weight_decay: 0.0
  max_norm: 3.0
  augment: none
  precision: float32
  compile: false
  fast: true
  max_failures: 2
  checkpoint_minutes: 10.0
scaling:
  workers: 1
  use_gpu: false
  cpus_per_worker: 1
  stream_above_mb: 1024.0
