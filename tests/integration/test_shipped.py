"""Every file in jobs/ and tune_spaces/, as far as it goes before any training, on small stand-ins for its data."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ical_ray.config.given import given_keys
from ical_ray.config.keys import merged
from ical_ray.config.space_file import read_space
from ical_ray.data.builtin.sentence_sets import SETS
from ical_ray.runs.resolved_job import JobResolver, resolve_job
from ical_ray.studies.design import design
from ical_ray.studies.search import Search
from tests.support.samples import picture

ROOT = Path(__file__).parents[2]
JOBS, SPACES = (sorted((ROOT / folder).iterdir()) for folder in ("jobs", "tune_spaces"))


@pytest.fixture(scope="module")
def stand_ins(real_data, voc, tmp_path_factory):
    """A folder for each built-in set, and word vectors."""
    root = tmp_path_factory.mktemp("sets")
    for name in SETS:
        (root / name).symlink_to(real_data / "text" / name)
    (root / "voc2007").symlink_to(voc)
    for name, image, label, side in [
        ("fashion-mnist", "image", "label", 28),
        ("cifar10", "img", "label", 32),
        ("cifar100", "img", "fine_label", 32),
    ]:
        images = [{"bytes": picture((row, 0, 0), (side, side))} for row in range(40)]
        names = {"huggingface": json.dumps({"info": {"features": {label: {"names": ["a", "b"]}}}})}
        (root / name).mkdir()
        for split in "train", "test":
            pq.write_table(
                pa.table({image: images, label: [0, 1] * 20}, metadata=names), root / name / f"{split}.parquet"
            )
    (root / "vectors.txt").write_text("the 1 2 3 4\nis 4 3 2 1\n")
    return root


@pytest.fixture(scope="module")
def on_stand_ins(stand_ins, real_data, pretrained_resnet, pretrained_dinov2):
    def changed(keys):
        own = {"name": "x", "data.path": stand_ins / keys.get("data.name", "")}
        own |= {"data.path": None} if keys.get("data.name") == "digits" else {}
        own |= {"model.vectors": stand_ins / "vectors.txt"} if "model.vectors" in keys else {}
        own |= {"model.args.pretrained": False} if "torchvision:" in str(keys) else {}
        own |= {"hypotheses.model_dir": real_data / "proposals/bing"} if "bing" in str(keys) else {}
        return merged(keys, given_keys(own))

    return changed


@pytest.fixture(scope="module")
def cells_of(on_stand_ins):
    resolver = JobResolver()  # which builds each network once
    return lambda file: design(on_stand_ins(given_keys(ROOT / "jobs" / file)), resolver)


@pytest.mark.parametrize("file", JOBS + SPACES, ids=lambda file: file.name)
def test_a_file_opens_with_its_command_its_hardware_and_what_to_expect(file):
    text = file.read_text()
    verb = "tune" if file in SPACES else "compare" if "\ncompare:" in text else "train"
    assert text.startswith(f"# ical {verb} {file.parent.name}/{file.name}\n")
    assert "\n# Hardware: " in text
    assert "\n# Expect: " in text
    keys = read_space(file).job if file in SPACES else given_keys(file)
    assert keys.get("data.name") or keys["compare.data"]


@pytest.mark.parametrize("file", JOBS, ids=lambda file: file.name)
def test_a_job_loads_and_each_published_figure_has_its_arm(file, on_stand_ins, cells_of):
    keys = given_keys(file)
    if not any(key.startswith("compare.") for key in keys):
        assert len(resolve_job(on_stand_ins(keys)).split.train)
        return
    arms = [arm for cell in cells_of(file.name) for arm in cell.arms]
    published = [own for data in keys.get("compare.published", {}).values() for model in data.values() for own in model]
    assert len(published) == sum(arm.published is not None for arm in arms)
    assert len(published) == (len(arms) if "-table-" in file.name else 0)


@pytest.mark.parametrize("file", SPACES, ids=lambda file: file.name)
def test_every_corner_of_a_space_is_a_job_and_the_control_comes_first(file, on_stand_ins):
    space = read_space(file)
    assert Search(on_stand_ins(space.job), space.space).resolved_jobs[0].job.loss.ical_lambda == 0


def test_table_2_has_the_papers_lambdas_and_augmentation(cells_of):
    for file, augmented in ("ical-table-2.yaml", True), ("ical-table-2-plain.yaml", False):
        for cell in cells_of(file):
            plain, ical = (arm.resolved.job for arm in cell.arms)
            assert (plain.loss.ical_lambda, ical.loss.ical_lambda) == (0, 1.5 if cell.data == "fashion-mnist" else 1)
            assert (ical.train.augment != "none", ical.train) == (augmented, plain.train)


def test_table_3_has_ten_folds_or_ten_seeds_and_no_vectors_for_cnn_rand(cells_of):
    cells = cells_of("ical-table-3.yaml")
    assert len(cells) == 25
    for cell in cells:
        assert (cell.folds, cell.seeds) == ((1, 10) if cell.data == "trec" else (10, 1))
        assert [arm.resolved.job.loss.ical_lambda for arm in cell.arms] == [0, 0.1]
        assert (cell.arms[0].resolved.pipeline.vectors is None) == (cell.model == "cnn-rand")


def test_table_5s_arms_are_what_their_names_say(cells_of):
    for cell in cells_of("ical-table-5.yaml"):
        for arm in cell.arms:
            job, (kind, _, value) = arm.resolved.job, arm.name.partition("-")
            assert job.model.name == (kind if kind in ("rcnn", "genpool") else f"lsoftmax-{cell.data}")
            assert job.loss.ical_lambda == (float(value) if kind == "lambda" else 0)
            assert job.loss.margin == (int(value) if kind == "m" else None)


@pytest.mark.parametrize(
    ("table", "key", "figures"),
    [
        (1, "stages", "both 81.5, hypothesis 77.5"),
        (2, "mode stages", "whole image 74.4, crops image 75.5, crops both 81.5"),
        (3, "loss", "squared 81.5, cross-entropy 80.2, squared-hinge 79.9, label-wise 78.9, pairwise-ranking 78.4"),
        (4, "generator", "uniform 80.6, gaussian 80.9, bing 81.5, edgeboxes 82.3"),
        (
            5,
            "generator clusters",
            "bing 10 81.5, bing 5 81.4, bing 15 82.2, edgeboxes 5 81.7, edgeboxes 10 82.3, edgeboxes 15 82.7, "
            "bing 10 90.1, bing 5 88.5, bing 15 90.6, edgeboxes 5 89.4, edgeboxes 10 90.3, edgeboxes 15 90.9",
        ),
    ],
)
def test_each_of_hcps_tables_has_its_published_figures(cells_of, table, key, figures):
    def described(arm):
        own = arm.resolved.job.hypotheses.model_dump() | {"loss": arm.resolved.job.loss.name}
        return " ".join([*(str(own[name]) for name in key.split()), f"{100 * arm.published:.1f}"])

    assert ", ".join(described(arm) for cell in cells_of(f"hcp-table-{table}.yaml") for arm in cell.arms) == figures
