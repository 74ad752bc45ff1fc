"""A training step of every text backbone on the tuned path, against its plain form (`train.fast=false`).

python -m benchmarks.text_backbones [--data FOLDER]
"""

import torch

from benchmarks.sentences import data_argument, load, stepper
from benchmarks.timing import machine, median_seconds, verdict
from ical_ray.runs.learners import build_learner
from ical_ray.training.group import Group

LSTM_TARGET = 2.0
STEPS, ROUNDS = 40, 5


def main() -> None:
    data = data_argument(__doc__)
    torch.set_num_threads(1)
    print(f"{machine()}, one thread\n")
    print("| Model | Set | Plain, ms a step | Tuned | Ratio |\n| --- | --- | --- | --- | --- |")
    for model in "dcnn", "lstm", "bilstm":
        for name in "mr", "trec":
            forms = {}
            for form, fast in ("plain", False), ("tuned", True):
                job, train_data = load(name, data, {"model.name": model, "train.fast": fast})
                forms[form] = stepper(build_learner(job, train_data, Group()).step, job, train_data, Group(), STEPS)
            plain, tuned = (1000 * seconds / STEPS for seconds in median_seconds(forms, ROUNDS).values())
            ratio = plain / tuned
            against_target = f", target {LSTM_TARGET:g}: {verdict(ratio >= LSTM_TARGET)}" if "lstm" in model else ""
            print(f"| {model} | {name} | {plain:.1f} | {tuned:.1f} | {ratio:.1f}{against_target} |", flush=True)


if __name__ == "__main__":
    main()
