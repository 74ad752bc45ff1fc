"""The default models' frozen features, against the usual way to compute them.

python -m benchmarks.features [--banking77 FOLDER] [--voc FOLDER]

Our time includes building the network and writing the cache. The others' networks are built beforehand.
"""

import argparse
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from sentence_transformers import SentenceTransformer
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from benchmarks.peers.task import ENCODER
from benchmarks.timing import machine, median_seconds, verdict
from ical_ray.backends.local import LocalBackend
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.models.pooling import class_and_mean
from ical_ray.pipelines.cache import StepCache
from ical_ray.runs.resolved_job import ResolvedJob, resolve_job

TARGET = 1.5
ROUNDS = 3
PHOTOGRAPHS = 128  # so that the usual recipe's batches keep its loader's processes busy
PHONE_SIZE = (4032, 3024)
GRAIN = 4  # levels of noise, which give an enlarged image a photograph's file size


def our_features(resolved: ResolvedJob) -> Tensor:
    step = resolved.pipeline.feature_step(resolved.job)
    with tempfile.TemporaryDirectory() as storage:
        cache = StepCache(locate(storage), step, resolved.dataset)
        cache.compute(LocalBackend(), {}, use_gpu=False)
        return torch.tensor(cache.load().array.whole())


def race(title: str, resolved: ResolvedJob, usual: dict[str, Callable[[], Tensor]]) -> None:
    """Print a row for ours against the fastest of the usual ways. Their embedding is the last part of our features."""
    results = {}
    contestants = {"ours": lambda: our_features(resolved), **usual}
    calls = {name: lambda name=name: results.update({name: contestants[name]()}) for name in contestants}
    seconds = median_seconds(calls, ROUNDS)
    fastest = min(usual, key=seconds.__getitem__)
    rows, width = results[fastest].shape
    cosine = F.cosine_similarity(results["ours"][:, -width:], results[fastest]).min()
    ratio = seconds[fastest] / seconds["ours"]
    rates = f"{rows / seconds[fastest]:.1f} ({fastest}) | {rows / seconds['ours']:.1f}"
    print(f"| {title} | {rates} | {ratio:.2f}: {verdict(ratio >= TARGET)} | {cosine:.4f} |", flush=True)


def texts(folder: Path) -> None:
    resolved = resolve_job(given_keys({"data.path": folder / "test.csv"}))
    inputs = resolved.dataset.inputs.to_pylist()
    model = SentenceTransformer(ENCODER, device="cpu", local_files_only=True)
    usual = {
        f"batch {size}": lambda size=size: model.encode(inputs, batch_size=size, convert_to_tensor=True)
        for size in (32, 128)
    }
    race("Banking77's test texts", resolved, usual)


def write_photographs(voc: Path, folder: Path, size: tuple[int, int] | None) -> None:
    """Write some of VOC's images into two class folders, as they are or enlarged."""
    rng = np.random.default_rng(0)
    grain = rng.normal(0, GRAIN, (*(size or (1, 1))[::-1], 1)).round().astype(np.int16)
    with tarfile.open(next(voc.glob("*trainval*.tar"))) as archive:
        members = [member for member in archive if member.name.endswith(".jpg")][:PHOTOGRAPHS]
        for number, member in enumerate(members):
            image = Image.open(archive.extractfile(member)).convert("RGB")
            if size:
                image = Image.fromarray((np.asarray(image.resize(size)) + grain).clip(0, 255).astype(np.uint8))
            path = folder / "ab"[2 * number // PHOTOGRAPHS] / f"{number:04}.jpg"
            path.parent.mkdir(exist_ok=True)
            image.save(path, quality=90)


def images(title: str, voc: Path, size: tuple[int, int] | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_photographs(voc, Path(folder), size)
        resolved = resolve_job(given_keys({"data.path": folder}))
        side = resolved.job.model.args.get("size", 224)
        network = timm.create_model(
            resolved.job.model.name.removeprefix("timm:"), pretrained=True, img_size=side
        ).eval()
        config = timm.data.resolve_model_data_config(network)
        resize = transforms.Resize((side, side), transforms.InterpolationMode.BICUBIC)
        transform = transforms.Compose(
            [resize, transforms.ToTensor(), transforms.Normalize(config["mean"], config["std"])]
        )

        @torch.inference_mode()
        def usual(helpers: int) -> Tensor:
            loader = DataLoader(datasets.ImageFolder(folder, transform), batch_size=16, num_workers=helpers)
            batches = (network.forward_features(pixels) for pixels, _ in loader)
            return torch.cat([class_and_mean(tokens[:, 0], tokens[:, 1:]) for tokens in batches])

        race(title, resolved, {"2 loaders": lambda: usual(2)} if size else {"no loader": lambda: usual(0)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--banking77", type=Path, help="holds test.csv")
    parser.add_argument("--voc", type=Path, help="holds VOC 2007's trainval archive, or a part of it")
    arguments = parser.parse_args()
    print(f"{machine()}\n\n| Inputs | The usual way, a second | Ours | Ratio, target {TARGET} | Least cosine |")
    print("| --- | --- | --- | --- | --- |", flush=True)
    if arguments.banking77:
        texts(arguments.banking77)
    if arguments.voc:
        images("VOC's photographs", arguments.voc, None)
        images("The same at 12 megapixels", arguments.voc, PHONE_SIZE)


if __name__ == "__main__":
    main()
