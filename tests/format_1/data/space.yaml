first:
  - {loss.name: softmax}
space:
  loss.lambda: {log_uniform: [0.01, 10]}
