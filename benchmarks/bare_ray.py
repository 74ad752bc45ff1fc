"""What Ray alone costs: it starts, Ray Data maps one row, and a Ray Train worker takes one step of AdamW.

This is the baseline of `benchmarks.command`. It has the product's settings for Ray, and none of its other code.
"""

import tempfile

import ray
import ray.data
import ray.train
import torch
from ray.train.torch import TorchTrainer

from ical_ray.backends.ray.connect import SETTINGS
from ical_ray.environment import default_variables


def one_step() -> None:
    weight = torch.ones(1, requires_grad=True)
    weight.sum().backward()
    torch.optim.AdamW([weight]).step()


def main() -> None:
    with default_variables(**SETTINGS), tempfile.TemporaryDirectory() as storage:
        ray.init(address="local", include_dashboard=False)
        ray.data.from_items([{"row": 0}]).map_batches(lambda batch: batch).take_all()
        TorchTrainer(one_step, run_config=ray.train.RunConfig(storage_path=storage)).fit()
        ray.shutdown()


if __name__ == "__main__":
    main()
