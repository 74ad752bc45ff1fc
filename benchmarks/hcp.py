"""A shared feature map against the paper's 500 crops, on a frozen ResNet-18: time for an image, and mAP.

python -m benchmarks.hcp [--data FOLDER] [--only time|map] [--test-images N] [--bfloat16]
"""

import argparse
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.timing import machine, median_seconds, verdict
from ical_ray.backends.local import LocalBackend
from ical_ray.config.given import given_keys
from ical_ray.data.image.images import decode_whole
from ical_ray.io.paths import locate
from ical_ray.pipelines.hcp.model import Scenes
from ical_ray.pipelines.hcp.proposals.proposer import Proposer
from ical_ray.pipelines.hcp.proposals.transforms import select_block
from ical_ray.pipelines.shards import array_of, cells_of
from ical_ray.pipelines.steps import as_block
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.channel import Channel
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.receiver import Receiver
from ical_ray.runs.resolved_job import JobResolver, ResolvedJob
from ical_ray.runs.trainer import train_worker
from ical_ray.studies.folder import TrialRun
from ical_ray.training.group import Group

MODEL = "timm:resnet18.a1_in1k"
TIMED_IMAGES, SEEDS = 5, 5
DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


def scene(resolved: ResolvedJob, row: int, boxes: np.ndarray) -> Scenes:
    image = decode_whole(resolved.dataset.inputs[row].as_py(), resolved.job.hypotheses.max_side)[0]
    return Scenes([torch.from_numpy(image)], torch.from_numpy(boxes)[None]).to(DEVICE)


def network(resolved: ResolvedJob) -> Any:
    return resolved.pipeline.build(weights=resolved.pipeline.weights).eval().to(DEVICE)


@torch.no_grad()
def times(shared: ResolvedJob, crops: ResolvedJob) -> None:
    settings, rows = shared.job.hypotheses, shared.split.train[:TIMED_IMAGES].tolist()
    propose = Proposer(settings.generator, settings.count, shared.pipeline.files)
    images = [decode_whole(shared.dataset.inputs[row].as_py(), settings.max_side)[0] for row in rows]
    scenes = [scene(shared, row, propose(image)[1:]) for row, image in zip(rows, images, strict=True)]
    models = {"shared": network(shared), "crops": network(crops)}
    calls = {name: lambda model=model: [model(one).cpu() for one in scenes] for name, model in models.items()}
    seconds = median_seconds(calls | {"proposals": lambda: [propose(image) for image in images]}, 3)
    each = {name: value / len(rows) for name, value in seconds.items()}

    print("| Mode | Network, ms an image | Proposals, ms | Both, ms |\n| --- | --- | --- | --- |")
    for name in models:
        figures = each[name], each["proposals"], each[name] + each["proposals"]
        print(f"| {name} | {' | '.join(f'{1e3 * value:,.0f}' for value in figures)} |")
    ratio, in_all = (
        each["crops"] / each["shared"],
        (each["crops"] + each["proposals"]) / (each["shared"] + each["proposals"]),
    )
    print(
        f"\nThe network is {ratio:.0f}x as fast ({in_all:.0f}x with proposals), target 50x: {verdict(ratio >= 50)}\n",
        flush=True,
    )


@torch.no_grad()
def cropped(resolved: ResolvedJob, shared: TrainData, bfloat16: bool) -> TrainData:
    """Return what preprocessing would, but of the training rows only the boxes that training takes: half the work."""
    settings = resolved.job.hypotheses
    boxes = shared.arrays["boxes"]
    block = as_block(np.arange(len(boxes)), resolved.dataset.inputs).append_column("boxes", cells_of(boxes))
    selected = select_block(block, settings.max_side, settings.clusters)
    chosen = array_of(selected["input"].combine_chunks(), "int32", (settings.clusters,))
    model = network(resolved)
    features = np.zeros((*boxes.shape[:2], resolved.pipeline.width), np.float16)
    for row in np.concatenate([resolved.split.train, resolved.split.val, resolved.split.test]).tolist():
        places = np.append(0, chosen[row]) if row in resolved.split.train else np.arange(boxes.shape[1])
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=bfloat16):
            features[row, places] = model.features(scene(resolved, row, boxes[row, places]))[0].cpu().numpy()
    arrays = {"inputs": features, "boxes": boxes, "chosen": chosen}
    return replace(shared, config=resolved.pipeline.config, arrays=arrays)


def preprocessed(resolved: ResolvedJob) -> TrainData:
    in_memory = resolved.with_keys("scaling", stream_above_mb=2**20)
    with tempfile.TemporaryDirectory() as storage:
        return Preprocessor(locate(storage)).train_data(in_memory, LocalBackend(), use_gpu=DEVICE.type == "cuda")


def seed_scores(resolved: ResolvedJob, data: TrainData) -> list[float]:
    scores = []
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            run = TrialRun(locate(folder))
            job = resolved.with_keys("train", seed=seed).job
            with Receiver(run, Channel()) as receiver:
                train_worker(job, data, run, Group(device=DEVICE), channel=receiver.channel)
            scores.append(100 * run.result()["metrics"]["test_map"])
    return scores


def accuracy(resolved_jobs: dict[str, ResolvedJob], bfloat16: bool) -> None:
    print(f"| Mode | Test mAP, mean of {SEEDS} seeds | Lowest and highest |\n| --- | --- | --- |")
    means = {}
    data = {}
    for name, resolved in resolved_jobs.items():
        data[name] = cropped(resolved, data["shared"], bfloat16) if name == "crops" else preprocessed(resolved)
        scores = seed_scores(resolved, data[name])
        means[name] = statistics.mean(scores)
        print(f"| {name} | {means[name]:.1f} | {min(scores):.1f}, {max(scores):.1f} |", flush=True)
    gap = means["shared"] - means["crops"]
    print(f"\nshared differs from crops by {gap:+.1f} points, target no worse than -1: {verdict(gap >= -1)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds VOC 2007, or a part of it; default: download it")
    parser.add_argument("--only", choices=["time", "map"], help="the crops' mAP takes a CPU core 20 s a test image")
    parser.add_argument("--test-images", type=int, help="score only the first so many")
    parser.add_argument("--bfloat16", action="store_true", help="for the crops behind their mAP; never for the times")
    arguments = parser.parse_args()
    arms = {
        "shared": {},
        "whole, own size": {"hypotheses.mode": "whole", "hypotheses.own_size": True},
        "whole, 1.3 times that": {"hypotheses.mode": "whole", "hypotheses.own_size": True, "hypotheses.scale": 1.3},
        "whole, 224 pixels": {"hypotheses.mode": "whole"},
        "crops": {"hypotheses.mode": "crops"},
    }
    resolver = JobResolver()
    job = {"data.name": "voc2007", "data.path": arguments.data, "model.name": MODEL, "model.freeze": True}
    job["train.folds"] = 1  # `cropped` needs validation rows that are never trained on
    resolved_jobs = {name: resolver.resolve(given_keys(job | keys)) for name, keys in arms.items()}
    split = replace(resolved_jobs["shared"].split, test=resolved_jobs["shared"].split.test[: arguments.test_images])
    where = torch.cuda.get_device_name() if DEVICE.type == "cuda" else f"{torch.get_num_threads()} threads"
    print(f"{machine()}, {where}\n", flush=True)
    if arguments.only != "map":
        times(resolved_jobs["shared"], resolved_jobs["crops"])
    if arguments.only != "time":
        accuracy({name: replace(resolved, split=split) for name, resolved in resolved_jobs.items()}, arguments.bfloat16)


if __name__ == "__main__":
    main()
