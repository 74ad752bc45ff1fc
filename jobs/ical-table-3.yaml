# ical compare jobs/ical-table-3.yaml
#
# The ICAL paper's Table 3: five text networks on five sets, by ten folds, or on TREC by ten seeds.
# Hardware: CPUs. Each of the 500 trials takes one core for minutes, so two cores suit a part, such as
# 'compare.only=[cnn-rand,trec]'. GoogleNews' vectors are a download of 1.7 GB, and take 4 GB of memory.
# Expect: docs/results.md has results, with other word vectors.
#
# The paper names no vectors for the LSTMs. Their authors used GloVe's, and here they get the CNNs'.
data:
  max_tokens: 40
model:
  vectors: word2vec-google-news-300
loss:
  lambda: 0.1
compare:
  folds: 10
  losses: [softmax, ical]
  data:
    mr: {}
    cr: {}
    subj: {}
    mpqa: {}
    trec: {compare.folds: 1, compare.seeds: 10}
  models:
    cnn-rand: {model.vectors: null}
    cnn-static: {}
    dcnn: {}
    lstm: {}
    bilstm: {}
  published:
    mr:
      cnn-rand: {softmax: 0.761, ical: 0.776}
      cnn-static: {softmax: 0.810, ical: 0.816}
      dcnn: {softmax: 0.815, ical: 0.821}
      lstm: {softmax: 0.774, ical: 0.782}
      bilstm: {softmax: 0.778, ical: 0.785}
    cr:
      cnn-rand: {softmax: 0.798, ical: 0.806}
      cnn-static: {softmax: 0.847, ical: 0.852}
      dcnn: {softmax: 0.849, ical: 0.857}
      lstm: {softmax: 0.803, ical: 0.809}
      bilstm: {softmax: 0.805, ical: 0.811}
    subj:
      cnn-rand: {softmax: 0.896, ical: 0.908}
      cnn-static: {softmax: 0.930, ical: 0.935}
      dcnn: {softmax: 0.935, ical: 0.938}
      lstm: {softmax: 0.910, ical: 0.915}
      bilstm: {softmax: 0.915, ical: 0.922}
    mpqa:
      cnn-rand: {softmax: 0.834, ical: 0.852}
      cnn-static: {softmax: 0.896, ical: 0.901}
      dcnn: {softmax: 0.898, ical: 0.903}
      lstm: {softmax: 0.849, ical: 0.857}
      bilstm: {softmax: 0.845, ical: 0.856}
    trec:
      cnn-rand: {softmax: 0.912, ical: 0.920}
      cnn-static: {softmax: 0.928, ical: 0.933}
      dcnn: {softmax: 0.930, ical: 0.933}
      lstm: {softmax: 0.915, ical: 0.921}
      bilstm: {softmax: 0.911, ical: 0.918}
