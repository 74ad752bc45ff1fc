name: hcp
storage: /srv/ical/runs
tracking:
  experiment: ical
data:
  path: /srv/ical/data/scenes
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
hypotheses:
  mode: crops
  generator: uniform
  count: 6
  clusters: 2
  stages: both
  rate_factor: 0.1
  normalise: true
  pool: logits
  own_size: false
  scale: 1.0
  max_side: 500
loss:
  name: binary-cross-entropy
  lambda: 0.0
  class_weights: equal
train:
  epochs: 2
  batch_size: 8
  seed: 0
  optimizer: adamw
  learning_rate: 0.001
  schedule: one-cycle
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
