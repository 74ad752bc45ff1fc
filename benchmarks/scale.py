"""Time and memory as the data grows: python -m benchmarks.scale --data FOLDER

Banking77's training rows and 10,000 CIFAR-10 images are copied to 1, 10 and 100 times their number. Each size is one
whole `ical train` of one epoch on an embedded Ray, with nothing cached, and streamed from the first byte.
"""

import argparse
import csv
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import machine

IMAGES = 10_000
MOST_TIME_RATIO, MOST_MEMORY_RATIO = 1.25, 1.25  # of the largest size to the one before: for each row, and in all
Writer = Callable[[Path, int, Path], dict[str, object]]


def write_texts(data: Path, copies: int, folder: Path) -> dict[str, object]:
    """One CSV file. A mark on each copy keeps it from counting as a duplicate."""
    with (data / "text/banking77/train.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    with (path := folder / "texts.csv").open("w", encoding="utf-8", newline="") as file:
        marked = ([f"{text} c{copy}", label] for copy in range(copies) for text, label in rows)
        csv.writer(file).writerows(itertools.chain([header], marked))
    return {"data.path": path, "model.name": "cnn-rand", "model.args.dim": 64, "model.args.maps": 50}


def write_images(data: Path, copies: int, folder: Path) -> dict[str, object]:
    """A Parquet file for each copy, sorted by class. Decoders ignore the mark at the end of each image."""
    table = pq.read_table(next((data / "cifar/cifar10").glob("train*.parquet")))[:IMAGES].sort_by("label")
    images = [cell["bytes"] for cell in table["img"].to_pylist()]
    (path := folder / "images").mkdir()
    for copy in range(copies):
        part = pa.table({"image": [image + b"%d" % copy for image in images], "label": table["label"]})
        pq.write_table(part, path / f"part-{copy:03}.parquet", row_group_size=1000)
    return {"data.path": path, "model.name": "small-cnn"}


def measured(keys: dict[str, object], folder: Path) -> dict[str, float]:
    """Memory is the peak of the proportional set size, which counts a page that processes share once."""
    keys = keys | {"storage": folder / "runs", "scaling.backend": "ray", "train.epochs": 1, "train.batch_size": 256}
    command = [sys.executable, "-m", "ical_ray", "train", *(f"{key}={value}" for key, value in keys.items()), "--json"]
    start, driver, everything = time.perf_counter(), 0, 0
    with psutil.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"RAY_ADDRESS": "local"}) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes = [own.memory_full_info().pss for own in (process, *process.children(recursive=True))]
                driver, everything = max(driver, sizes[0]), max(everything, sum(sizes))
            with suppress(psutil.TimeoutExpired):
                process.wait(2)
        result = json.load(process.stdout)
    (epoch,) = json.loads(Path(result["run_dir"], "history.json").read_text())
    rows = sum(json.loads(Path(result["run_dir"], "run.json").read_text())["data"]["rows"].values())
    figures = {"rows": rows, "seconds": time.perf_counter() - start, "rate": epoch["rows_per_second"]}
    return figures | {"driver": driver / 2**20, "all": everything / 2**20, "score": result["metrics"]["test_accuracy"]}


def run_on(write: Writer, copies: int, arguments: argparse.Namespace) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        keys = write(arguments.data, copies, Path(folder))
        return measured(keys | {"scaling.stream_above_mb": arguments.stream_above_mb}, Path(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds text/banking77/ and cifar/cifar10/")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--only", choices=["text", "images"])
    parser.add_argument("--stream-above-mb", default=0)
    arguments = parser.parse_args()
    print(machine())
    for kind, write in {"text": write_texts, "images": write_images}.items():
        if arguments.only not in (None, kind):
            continue
        print(f"\n| {kind} | Rows | Seconds | Training rows a second | Driver, MB | All processes, MB | Accuracy |")
        print("| --- " * 7 + "|")
        run_on(write, 1, arguments)  # not counted: it brings the libraries into the page cache
        runs = []
        for copies in arguments.copies:
            runs.append(run := run_on(write, copies, arguments))
            figures = " | ".join(f"{run[name]:,.0f}" for name in ("rows", "seconds", "rate", "driver", "all"))
            print(f"| {copies}x | {figures} | {run['score']:.3f} |", flush=True)
        if len(runs) > 2:
            earlier, later = (
                (large["seconds"] - small["seconds"]) / (large["rows"] - small["rows"])
                for small, large in itertools.pairwise(runs[-3:])
            )
            times, memory = later / earlier, runs[-1]["all"] / runs[-2]["all"]
            print(
                f"\nA further row costs {times:.2f}x as much time in the last step, target {MOST_TIME_RATIO}x at most"
            )
            print(f"The last step takes {memory:.2f}x the memory, target {MOST_MEMORY_RATIO}x at most")


if __name__ == "__main__":
    main()
