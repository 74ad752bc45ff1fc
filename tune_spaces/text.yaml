# ical tune tune_spaces/text.yaml
#
# The text CNN's size and regularisation together with ICAL's λ, on TREC. For your own texts, add
# data.name= data.path=tickets.csv.
# Hardware: two cores, for about five minutes.
# Expect: the control's test accuracy is about 0.90, and seeds alone move that by two points.
job:
  data:
    name: trec
  model:
    name: cnn-rand
  loss:
    name: ical

first:
  - {loss.name: softmax}  # the control: the paper's settings
  - {loss.name: ical}

space:
  loss.lambda: {log_uniform: [0.01, 10]}
  model.args.dropout: {uniform: [0.2, 0.7]}
  model.args.maps: {choice: [100, 150, 200]}
  model.args.windows: {choice: [[3, 4, 5], [2, 3, 4], [1, 2, 3]]}
