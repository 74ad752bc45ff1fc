"""The default image models against a frozen ResNet-18, each as a whole `ical train` with an empty storage.

python -m benchmarks.image_defaults [--cifar100 FOLDER] [--voc FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.command import whole_command
from benchmarks.timing import machine, verdict
from ical_ray.config.given import given_keys
from ical_ray.runs.resolved_job import resolve_job

RESNET = ["model.name=timm:resnet18.a1_in1k", "model.freeze=true", "model.centre_crop=true", "train.folds=1"]
CIFAR_GAIN = 0.10
VOC_MAP = 0.90


def train(title: str, keys: list[str], metric: str) -> tuple[float, float]:
    """Run a job, print its row of the table, and return its score and its seconds."""
    resolve_job(given_keys(None, keys))  # which downloads the weights, before any clock runs
    with tempfile.TemporaryDirectory() as storage:
        result, phases = whole_command(*keys, f"storage={storage}")
    score = result["metrics"][metric]
    seconds = sum(phases.values())
    print(f"| {title} | {score:.3f} | {seconds:.0f} |", flush=True)
    return score, seconds


def cifar100(folder: Path) -> None:
    (train_file,) = folder.glob("train*.parquet")
    (test_file,) = folder.glob("test*.parquet")
    data = [f"data.path={train_file}", f"data.test_path={test_file}", "data.label_column=fine_label"]
    print("\n| CIFAR-100 | Test accuracy | Seconds |\n| --- | --- | --- |")
    ours, _ = train("the default", data, "test_accuracy")
    resnet, _ = train("frozen ResNet-18", [*data, *RESNET], "test_accuracy")
    gain = round(ours - resnet, 6)
    print(f"\nThe default gains {gain:.3f}, target {CIFAR_GAIN}: {verdict(gain >= CIFAR_GAIN)}")


def voc(folder: Path) -> None:
    as_own_data = [f"data.path={folder}"]
    as_built_in = ["data.name=voc2007", *as_own_data]
    print("\n| VOC 2007 | Test mAP | Seconds |\n| --- | --- | --- |")
    own_map, _ = train("the default, by its path alone (all-points)", as_own_data, "test_map")
    built_in_map, seconds = train("the default, as voc2007 (11-point)", as_built_in, "test_map")
    _, resnet_seconds = train("ResNet-18 on 500 EdgeBoxes, as voc2007", [*as_built_in, *RESNET], "test_map")
    lowest = min(own_map, built_in_map)
    ratio = seconds / resnet_seconds
    print(f"\nThe default's lower mAP is {lowest:.3f}, target {VOC_MAP}: {verdict(lowest >= VOC_MAP)}")
    print(f"It takes {ratio:.2f} of ResNet-18's time, target under 1: {verdict(ratio < 1)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cifar100", type=Path, help="holds train*.parquet and test*.parquet, as Hugging Face has them"
    )
    parser.add_argument("--voc", type=Path, help="holds VOC 2007, or a part of it")
    arguments = parser.parse_args()
    if not arguments.cifar100 and not arguments.voc:
        parser.error("give --cifar100, --voc or both")
    print(machine(), flush=True)
    if arguments.cifar100:
        cifar100(arguments.cifar100)
    if arguments.voc:
        voc(arguments.voc)


if __name__ == "__main__":
    main()
