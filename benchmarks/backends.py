"""From which size Ray Data is quicker than the local backend: python -m benchmarks.backends [--only NAME]

Each kind of work is timed on both backends at two sizes, with Ray's start and stop. A straight line through each
backend's two times gives the size at which they meet. `scaling.backend=auto` has its thresholds from here.
"""

import argparse
import csv
import io
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import ical_ray
from benchmarks.timing import machine
from ical_ray.backends.local import LocalBackend
from ical_ray.backends.ray.backend import RayBackend
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job

BACKENDS = {"local": LocalBackend, "ray": RayBackend}
WORDS = np.array([f"word{number}" for number in range(20_000)])


def write_texts(folder: Path, rows: int) -> Path:
    """Write texts of 30 words, which take 250 bytes each."""
    generator = np.random.default_rng(0)
    with (folder / "texts.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for row in range(rows):
            numbers = (len(WORDS) * generator.random(30) ** 3).astype(int)
            writer.writerow([" ".join(WORDS[numbers]), "ab"[row % 2]])
    return folder / "texts.csv"


def write_images(folder: Path, rows: int, labels: Sequence[object] = "ab") -> Path:
    """Write JPEGs of 320 by 240 pixels, which take the labels in turns."""
    generator = np.random.default_rng(0)
    files = []
    for _ in range(rows):
        file = io.BytesIO()
        Image.fromarray(generator.integers(256, size=(12, 16, 3), dtype=np.uint8)).resize((320, 240)).save(file, "JPEG")
        files.append(file.getvalue())
    table = pa.table({"image": files, "label": [labels[row % len(labels)] for row in range(rows)]})
    pq.write_table(table, folder / "images.parquet")
    return folder / "images.parquet"


def write_multi_label_images(folder: Path, rows: int) -> Path:
    return write_images(folder, rows, [["a"], ["b"], ["a", "b"]])


@dataclass(frozen=True)
class Work:
    write: Callable[[Path, int], Path]
    model: str
    sizes: tuple[int, int]  # in rows

    def preparing_seconds(self, path: Path, backend: str) -> float:
        resolved = resolve_job(given_keys({"data.path": path, "model.name": self.model}))
        with tempfile.TemporaryDirectory() as storage:
            start = time.perf_counter()
            runner = BACKENDS[backend]()
            with runner.running(Path(storage, "log")):
                Preprocessor(locate(storage)).train_data(resolved, runner)
            return time.perf_counter() - start

    def predicting_seconds(self, path: Path, backend: str) -> float:
        with tempfile.TemporaryDirectory() as storage:
            job = {"data.path": self.write(Path(storage), 40), "model.name": self.model, "storage": storage}
            run = ical_ray.train(job, ["train.epochs=1", "scaling.backend=local"])["run_dir"]
            start = time.perf_counter()
            ical_ray.predict(run, path, {"scaling.backend": backend})
            return time.perf_counter() - start


WORK = {
    "tokenising": (Work(write_texts, "cnn-rand", (20_000, 400_000)), Work.preparing_seconds),
    "predict-texts": (Work(write_texts, "cnn-rand", (2_000, 60_000)), Work.predicting_seconds),
    "predict-images": (Work(write_images, "resnet-20", (500, 15_000)), Work.predicting_seconds),
    "predict-hcp": (Work(write_multi_label_images, "timm:resnet18.a1_in1k", (20, 300)), Work.predicting_seconds),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(WORK))
    only = parser.parse_args().only
    print(f"{machine()}\n\n| Work | Rows | Local, s | Ray, s | Ray is quicker from |\n| --- | --- | --- | --- | --- |")
    for name, (work, measure) in WORK.items():
        if only not in (None, name):
            continue
        seconds = []  # by size, then backend
        for rows in work.sizes:
            with tempfile.TemporaryDirectory() as folder:
                path = work.write(Path(folder), rows)
                seconds.append([measure(work, path, backend) for backend in BACKENDS])
        small_lag, large_lag = (on_ray - local for local, on_ray in seconds)
        gain_per_row = (small_lag - large_lag) / (work.sizes[1] - work.sizes[0])
        meeting = f"{work.sizes[0] + small_lag / gain_per_row:,.0f} rows" if gain_per_row > 0 else "never"
        local, on_ray = (" and ".join(f"{time:.1f}" for time in times) for times in zip(*seconds, strict=True))
        print(f"| {name} | {work.sizes[0]:,} and {work.sizes[1]:,} | {local} | {on_ray} | {meeting} |", flush=True)


if __name__ == "__main__":
    main()
