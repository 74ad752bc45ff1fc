name: images
storage: /srv/ical/runs
tracking:
  experiment: ical
data:
  path: /srv/ical/data/colours
  similar_labels: refuse
  quoted: true
  skip_bad_images: false
  max_tokens: 40
model:
  name: small-cnn
  args:
    maps: 2
    hidden: 2
    dropout: 0.2
  freeze: false
  adapter: false
  head: linear
  head_scale: 30.0
loss:
  name: softmax
  lambda: 0.0
  class_weights: equal
train:
  epochs: 2
  batch_size: 64
  seed: 0
  optimizer: adamw
  learning_rate: 0.003
  schedule: constant
  momentum: 0.0
  weight_decay: 0.01
  max_norm: 0.0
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
