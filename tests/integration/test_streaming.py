"""Rows that stay in files: the readers, the shards, the loader, and whole runs."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pyarrow import fs

import ical_ray
from ical_ray.config.job import Data, Scaling
from ical_ray.data.sources import read_dataset
from ical_ray.errors import JobError
from ical_ray.io.paths import locate
from ical_ray.pipelines import shards
from ical_ray.pipelines.hcp.pipeline import HcpPipeline
from ical_ray.pipelines.hcp.stages import scoring_view
from ical_ray.runs.folder import Run
from ical_ray.training.group import Group
from ical_ray.training.loader import Stream
from ical_ray.training.streamed_loader import StreamedLoader
from tests.support.samples import fit_locally, picture, prepare_locally, write_csv, write_scenes, write_tickets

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
    held = read_dataset(data)
    left = read_dataset(data, scaling=Scaling(stream_above_mb=0))
    assert left.inputs is None
    assert left.fingerprint == held.fingerprint
    inputs = held.inputs.to_pylist()
    last = len(inputs) - 1
    assert [item for batch in left.batches() for item in batch] == inputs
    assert left.inputs_of([last, 2, 2]) == {2: inputs[2], last: inputs[last]}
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
    array = np.random.default_rng(0).random((1000, 2, 3), np.float32)
    starts = []
    for rows in np.r_[0:300, 700:1000], np.r_[300:700]:
        for start, content in shards.serialised(pa.table({"row": rows, "input": shards.cells_of(array[rows])}), 24):
            (tmp_path / shards.name_of(start)).write_bytes(content)
            starts.append(start)
    stored = shards.Shards(fs.LocalFileSystem(), str(tmp_path), np.sort(starts), array.dtype, array.shape, 24)
    np.testing.assert_array_equal(stored.whole(), array)
    rows = np.array([999, 0, 300, 299, 0, 364])
    np.testing.assert_array_equal(stored[rows], array[rows])
    assert stored.chunks_of(rows).tolist() == [956, 0, 300, 256, 0, 364]

    damaged = tmp_path / shards.name_of(300)
    content = damaged.read_bytes()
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


def batches_by_rank(rows, batch_size, ranks, epoch=1, skip=0):
    loaders = (
        StreamedLoader(Numbers(rows), torch.arange(rows), batch_size, 0, Group(rank, ranks)) for rank in range(ranks)
    )
    return [list(loader.batches(epoch, skip)) for loader in loaders]


@pytest.mark.parametrize(
    ("rows", "batch_size", "ranks"), [(101, 10, 1), (101, 10, 3), (257, 16, 2), (3, 8, 5), (50, 2, 3)]
)
def test_all_ranks_take_the_same_steps_and_meet_each_row_once(rows, batch_size, ranks):
    by_rank = batches_by_rank(rows, batch_size, ranks)
    assert {len(batches) for batches in by_rank} == {-(-rows // batch_size)}
    assert sorted(row for batches in by_rank for batch in batches for row in batch.labels.tolist()) == list(range(rows))
    assert len({len(batch.inputs) for batches in by_rank for batch in batches}) == 1
    for step in zip(*by_rank, strict=True):
        assert {batch.global_rows for batch in step} == {sum(len(batch.labels) for batch in step)}
        assert all(torch.equal(batch.inputs[: len(batch.labels)], batch.labels) for batch in step)


def test_each_epoch_has_its_own_order_and_shards_and_can_be_entered_at_any_step():
    def order(epoch, skip=0):
        return [batch.inputs.tolist() for batch in batches_by_rank(257, 16, 2, epoch, skip)[1]]

    assert set(np.ravel(order(1))) != set(np.ravel(order(2)))
    assert all(order(1, skip) == order(1)[skip:] for skip in range(17))


def test_rows_that_are_sorted_by_class_make_mixed_batches():
    loader = StreamedLoader(Numbers(20_000, 2000), torch.arange(20_000) // 2000, 100, 0, Group())
    assert min(len(batch.labels.unique()) for batch in loader.batches(1)) >= 9


class Killed(Exception):
    pass


def views_of(resolved, data):
    """Return every way in which the model is shown its rows."""
    stages = resolved.pipeline.stages(resolved.job, data)
    views = [view for stage in stages for view in (stage.training, stage.validation)]
    if isinstance(resolved.pipeline, HcpPipeline):
        views.append(scoring_view(resolved.job, data))
    return views


def tensors_of(batch):
    return dataclasses.asdict(batch) if dataclasses.is_dataclass(batch) else batch


@pytest.mark.parametrize("kind", ["words", "features", "pixels", "shared map", "crops", "frozen boxes"])
def test_a_streamed_run_sees_the_rows_of_a_held_one_and_resumes_exactly(kind, request, tmp_path, monkeypatch):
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
    resolved, streamed = prepare_locally(keys | STREAMED)
    _, held = prepare_locally(keys)
    assert (streamed.is_streamed, held.is_streamed) == (True, False)
    assert streamed.config == held.config

    rows = resolved.split.train
    places = torch.tensor([7, 0, 31])
    for streamed_view, held_view in zip(views_of(resolved, streamed), views_of(resolved, held), strict=True):
        (window,) = streamed_view(rows).read([places])
        expected = held_view(rows)[places]
        torch.testing.assert_close(tensors_of(window[torch.arange(3)]), tensors_of(expected), rtol=0, atol=0)

    def die(history):
        raise Killed

    monkeypatch.setattr(shards, "WINDOW_ROWS", len(rows) // 3)
    unbroken = Run(locate(tmp_path / "unbroken"))
    broken = Run(locate(tmp_path / "broken"))
    fit_locally(resolved.job, streamed, unbroken)
    with pytest.raises(Killed):
        fit_locally(resolved.job, streamed, broken, die)
    fit_locally(resolved.job, streamed, broken)
    assert broken.model_files() == unbroken.model_files()
    assert (broken.folder / "predictions.parquet").read() == (unbroken.folder / "predictions.parquet").read()
