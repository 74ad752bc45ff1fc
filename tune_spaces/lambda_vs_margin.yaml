# ical tune tune_spaces/lambda_vs_margin.yaml
#
# ICAL's continuous λ against L-Softmax's discrete m, in one search of 20 trials. As it stands it runs on
# scikit-learn's digits. For your own data, add data.path=tickets.csv.
# Hardware: two cores, for about a minute.
# Expect: on the digits, many trials tie at a validation accuracy of 0.98 or more.
job:
  data:
    name: digits

first:
  - {loss.name: softmax}  # the control
  - {loss.name: ical}     # at its default λ
  - {loss.name: lsoftmax, loss.margin: 2}
  - {loss.name: lsoftmax, loss.margin: 3}
  - {loss.name: lsoftmax, loss.margin: 4}

space:
  loss.name:
    choice:
      ical:
        loss.lambda: {log_uniform: [0.01, 10]}
      lsoftmax:
        loss.margin: {choice: [2, 3, 4]}
