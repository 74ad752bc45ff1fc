"""A training step of CNN-rand on the tuned path, against the same network as one would write it in plain PyTorch.

python -m benchmarks.text_cnn [--data FOLDER]
"""

import statistics
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.sentences import data_argument, load, stepper
from benchmarks.timing import machine, median_seconds, verdict
from ical_ray.data.builtin.sentence_sets import SETS
from ical_ray.losses import ical_penalty
from ical_ray.models.reserved import FIRST_WORD
from ical_ray.runs.learners import build_learner
from ical_ray.training.group import Group
from ical_ray.training.loader import Batch

TARGET = 7.0
STEPS, ROUNDS = 20, 7


class PlainCNN(nn.Module):
    """Kim's network from torch's own layers. The tests hold the tuned path equal to it."""

    def __init__(self, words: int, classes: int, dim: int = 300, maps: int = 150, dropout: float = 0.5) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, dim, padding_idx=0)
        nn.init.uniform_(self.embedding.weight[1:], -0.25, 0.25)
        self.convolutions = nn.ModuleList(nn.Conv1d(dim, maps, width) for width in (3, 4, 5))
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(3 * maps, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        columns = self.embedding(F.pad(tokens, (4, 4))).transpose(1, 2)
        peaks = [F.relu(convolution(columns)).max(dim=2).values for convolution in self.convolutions]
        return self.head(self.dropout(torch.cat(peaks, dim=1)))


def plain_step(model: PlainCNN, ical_lambda: float) -> Callable[[Batch], None]:
    optimizer = torch.optim.Adadelta(model.parameters(), lr=1.0, rho=0.95, eps=1e-6)

    def step(batch: Batch) -> None:
        optimizer.zero_grad()
        (
            F.cross_entropy(model(batch.inputs)[: len(batch.labels)], batch.labels)
            + ical_lambda * ical_penalty(model.head.weight)
        ).backward()
        optimizer.step()
        with torch.no_grad():
            model.head.weight.renorm_(p=2, dim=0, maxnorm=3)

    return step


def main() -> None:
    data = data_argument(__doc__)
    torch.set_num_threads(1)
    print(f"{machine()}, one thread\n\n| Set | Plain, ms a step | Tuned | Ratio |\n| --- | --- | --- | --- |")
    ratios = {}
    for name in SETS:
        job, train_data = load(name, data, {"model.name": "cnn-rand"})
        config = train_data.config
        plain = PlainCNN(FIRST_WORD + len(config.inputs.vocabulary), len(config.classes))
        steps = {
            "plain": plain_step(plain, job.loss.ical_lambda),
            "tuned": build_learner(job, train_data, Group()).step,
        }
        seconds = median_seconds(
            {form: stepper(step, job, train_data, Group(), STEPS) for form, step in steps.items()}, ROUNDS
        )
        ratios[name] = seconds["plain"] / seconds["tuned"]
        plain_ms, tuned_ms = (1000 * seconds[form] / STEPS for form in steps)
        print(f"| {name} | {plain_ms:.1f} | {tuned_ms:.1f} | {ratios[name]:.1f} |", flush=True)
    print()
    for label, ratio in ("MR", ratios["mr"]), ("Geometric mean", statistics.geometric_mean(ratios.values())):
        print(f"{label}: {ratio:.1f}x, target {TARGET:g}x: {verdict(ratio >= TARGET)}")


if __name__ == "__main__":
    main()
