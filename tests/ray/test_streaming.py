"""Rows that stay in files: the readers, the shards, the loader, and whole runs."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from ical_ray.backends.ray.supply import Supply
from ical_ray.pipelines.stages import views_of
from pyarrow import fs

import ical_ray
from ical_ray.backends.ray.data import Preparer
from ical_ray.config.given import given_keys
from ical_ray.config.job import Data, Scaling
from ical_ray.data.sources import read_dataset
from ical_ray.errors import JobError
from ical_ray.io.paths import locate
from ical_ray.pipelines import shards
from ical_ray.runs.folder import Run
from ical_ray.runs.resolved_job import resolve_job
from ical_ray.runs.trainer import train_worker
from ical_ray.training.group import Group
from ical_ray.training.loader import Stream
from ical_ray.training.streamed_loader import StreamedLoader
from tests.support.samples import picture, write_csv, write_scenes, write_tickets

STREAMED = {"scaling.stream_above_mb": 0}


def tables(folder):
    write_tickets(folder / "train-1.csv", 9000)
    write_csv(folder / "train-2.csv", [("A title",), (), ("label", "text"), ("", "no label"), ("007", "two\nlines")])
    (folder / "test.jsonl").write_text('{"text": 12, "label": "007"}\n\n{"text": "é", "label": "007"}\n')


def class_folders(folder):
    for row in range(9):
        (folder / "ab"[row % 2]).mkdir(exist_ok=True)
        (folder / "ab"[row % 2] / f"{row}.png").write_bytes(picture((row, 0, 0)) if row != 4 else b"damaged")


def image_table(folder):
    images = [{"bytes": picture((row, 0, 0)) if row != 4 else b"damaged"} for row in range(9)]
    pq.write_table(pa.table({"image": images, "label": range(9)}), folder / "all.parquet", row_group_size=2)


def views(folder):
    texts = pa.array([f"text {row}" for row in range(9)], pa.string_view())
    pq.write_table(pa.table({"text": texts, "label": range(9)}), folder / "all.parquet")


@pytest.mark.parametrize("write", [tables, views, class_folders, image_table, lambda folder: write_scenes(folder, 9)])
def test_inputs_that_are_left_in_their_files_are_those_that_would_be_held(tmp_path, write):
    write(tmp_path)
    data = Data(path=str(tmp_path), skip_bad_images=True)
    held, left = read_dataset(data), read_dataset(data, scaling=Scaling(stream_above_mb=0))
    assert left.inputs is None
    assert left.fingerprint == held.fingerprint
    assert [item for batch in left.batches() for item in batch] == (inputs := held.inputs.to_pylist())
    assert left.inputs_of([last := len(inputs) - 1, 2, 2]) == {2: inputs[2], last: inputs[last]}
    keys = {"data.path": tmp_path, "data.skip_bad_images": True}
    assert ical_ray.inspect(keys | STREAMED) == ical_ray.inspect(keys)


@pytest.mark.parametrize("rows", [[("a", "x"), ("other", "y")], [("a", "x")]])
def test_a_file_that_changes_between_its_two_readings_is_named(tmp_path, rows):
    path = write_csv(tmp_path / "t.csv", [("text", "label"), ("a", "x"), ("b", "y")])
    dataset = read_dataset(Data(path=str(path)), scaling=Scaling(stream_above_mb=0))
    write_csv(path, [("text", "label"), *rows])
    with pytest.raises(JobError, match=r"t\.csv, line 3 has changed"):
        list(dataset.batches())


def test_shards_give_any_rows_in_any_order(tmp_path):
    array, starts = np.random.default_rng(0).random((1000, 2, 3), np.float32), []
    for rows in np.r_[0:300, 700:1000], np.r_[300:700]:
        for start, content in shards.serialised(pa.table({"row": rows, "input": shards.cells_of(array[rows])}), 24):
            (tmp_path / shards.name_of(start)).write_bytes(content)
            starts.append(start)
    stored = shards.Shards(fs.LocalFileSystem(), str(tmp_path), np.sort(starts), array.dtype, array.shape, 24)
    np.testing.assert_array_equal(stored.whole(), array)
    np.testing.assert_array_equal(stored[rows := np.array([999, 0, 300, 299, 0, 364])], array[rows])
    assert stored.chunks_of(rows).tolist() == [956, 0, 300, 256, 0, 364]

    content = (damaged := tmp_path / shards.name_of(300)).read_bytes()
    damaged.write_bytes(content[:100] + bytes(50) + content[150:])
    with pytest.raises(OSError, match=r"0300\.parquet .*checksum.* delete it and repeat"):
        stored[rows]


@dataclass
class Numbers(Stream):
    """Each row's input is its number."""

    rows: int
    window_rows: int = 40

    def __len__(self):
        return self.rows

    def to(self, device):
        return self

    @property
    def chunks(self):
        return torch.arange(self.rows) // 4

    def read(self, windows):
        assert max(map(len, windows)) <= self.window_rows
        return iter(windows)


def dealt(rows, batch_size, ranks, epoch=1, skip=0):
    feeds = (
        StreamedLoader(Numbers(rows), torch.arange(rows), batch_size, 0, Group(rank, ranks)) for rank in range(ranks)
    )
    return [list(loader.batches(epoch, skip)) for loader in feeds]


@pytest.mark.parametrize(
    ("rows", "batch_size", "ranks"), [(101, 10, 1), (101, 10, 3), (257, 16, 2), (3, 8, 5), (50, 2, 3)]
)
def test_all_ranks_take_the_same_steps_and_meet_each_row_once(rows, batch_size, ranks):
    by_rank = dealt(rows, batch_size, ranks)
    assert {len(batches) for batches in by_rank} == {-(-rows // batch_size)}
    assert sorted(row for batches in by_rank for batch in batches for row in batch.labels.tolist()) == list(range(rows))
    assert len({len(batch.inputs) for batches in by_rank for batch in batches}) == 1
    for step in zip(*by_rank, strict=True):
        assert {batch.global_rows for batch in step} == {sum(len(batch.labels) for batch in step)}
        assert all(torch.equal(batch.inputs[: len(batch.labels)], batch.labels) for batch in step)


def test_each_epoch_has_its_own_order_and_shards_and_can_be_entered_at_any_step():
    def order(epoch, skip=0):
        return [batch.inputs.tolist() for batch in dealt(257, 16, 2, epoch, skip)[1]]

    assert set(np.ravel(order(1))) != set(np.ravel(order(2)))
    assert all(order(1, skip) == order(1)[skip:] for skip in range(17))


def test_rows_that_are_sorted_by_class_make_mixed_batches():
    loader = StreamedLoader(Numbers(20_000, 2000), torch.arange(20_000) // 2000, 100, 0, Group())
    assert min(len(batch.labels.unique()) for batch in loader.batches(1)) >= 9


class Killed(Exception):
    pass


@pytest.mark.slow
@pytest.mark.cluster
@pytest.mark.parametrize("kind", ["words", "features", "pixels", "shared map", "crops", "frozen boxes"])
def test_a_streamed_run_sees_the_rows_of_a_held_one_and_resumes_exactly(kind, request, cluster, tmp_path, monkeypatch):
    get = request.getfixturevalue
    frozen = {"model.args.depth": None, "hypotheses.clusters": 2}
    keys = {
        "words": lambda: get("tickets"),
        "features": lambda: get("tickets") | {"model.name": f"hf:{get('encoder')}", "model.args.dim": None},
        "pixels": lambda: {"data.name": "digits"},
        "shared map": lambda: get("scenes"),
        "crops": lambda: get("scenes") | {"hypotheses.mode": "crops", "hypotheses.clusters": 2},
        "frozen boxes": lambda: get("scenes") | frozen | {"model.name": get("pretrained_resnet")},
    }[kind]() | {"storage": tmp_path, "train.epochs": 2}
    resolved = resolve_job(given_keys(keys | STREAMED))
    supply = Supply(locate(tmp_path))
    streamed, held = supply.examples(resolved, False), supply.examples(resolve_job(given_keys(keys)), False)
    assert (streamed.streams, held.streams) == (True, False)
    assert streamed.model_config == held.model_config

    def views(examples):
        stages, scoring = views_of(resolved.job, examples)
        return [scoring, *(view for stage in stages for view in (stage.training, stage.validation))]

    rows, places = resolved.split.train, torch.tensor([7, 0, 31])
    for ours, theirs in zip(views(streamed), views(held), strict=True):
        (window,) = ours(rows).read([places])
        got, expected = window[torch.arange(3)], theirs(rows)[places]
        torch.testing.assert_close(
            *((own if torch.is_tensor(own) else vars(own)) for own in (got, expected)), rtol=0, atol=0
        )

    def die(history):
        raise Killed

    monkeypatch.setattr(shards, "WINDOW_ROWS", len(rows) // 3)
    unbroken, broken, quick = (
        Run(locate(f"{tmp_path}/a")),
        Run(locate(f"{tmp_path}/b")),
        replace(streamed, map_windows=map),
    )
    train_worker(resolved.job, quick, unbroken, Group())
    with pytest.raises(Killed):
        train_worker(resolved.job, quick, broken, Group(), die)
    train_worker(resolved.job, streamed, broken, Group())
    assert broken.model_files() == unbroken.model_files()
    assert (broken.folder / "predictions.parquet").read() == (unbroken.folder / "predictions.parquet").read()


@pytest.mark.slow
@pytest.mark.cluster
def test_trials_that_hold_every_core_can_stream(cluster, tickets, tmp_path):
    result = ical_ray.compare(tickets | STREAMED, {"storage": tmp_path, "compare.seeds": 2, "train.epochs": 4})
    assert [arm["mean"] > 0.8 for arm in result["arms"]] == [True, True]


@pytest.mark.slow
@pytest.mark.cluster
def test_a_step_that_fails_is_reported_by_its_own_words(cluster, tmp_path):
    resolved = resolve_job(given_keys({"data.name": "digits"}))
    dataset = replace(
        resolved.dataset, inputs=pa.array([b"no image"] * len(resolved.dataset.labels), resolved.dataset.inputs.type)
    )
    with pytest.raises(ical_ray.JobError, match="Cannot read some bytes as an image"):
        Preparer(locate(tmp_path)).prepare(dataset, resolved.draft)
