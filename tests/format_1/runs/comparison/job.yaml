storage: /srv/ical/runs
data:
  path: /srv/ical/data/tickets.csv
model:
  name: cnn-rand
  args:
    dim: 4
    maps: 2
loss:
  name: ical
train:
  epochs: 4
  batch_size: 10
compare:
  folds: 2
