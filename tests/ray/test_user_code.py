"""`py:` backbones and losses reach Ray's workers."""

import pytest

import ical_ray
from tests.support.own_package import own_package


@pytest.fixture
def job(tickets, tmp_path):
    with own_package(tmp_path / "work"):
        yield {key: value for key, value in tickets.items() if key != "model.args.dim"} | {"storage": tmp_path / "runs"}


def test_workers_that_lack_the_files_train_compare_and_tune(cluster, job):
    job |= {"model.name": "py:mine.nets:net", "train.epochs": 3, "train.batch_size": 5}
    own = "py:mine.nets:Learnt"
    assert ical_ray.train(job, {"loss.name": own, "scaling.workers": 2})["epochs"] == 3
    arms = ical_ray.compare(job, {"compare.losses": ["softmax", own], "compare.seeds": 2})["arms"]
    assert [(arm["name"], arm["status"]) for arm in arms] == [("softmax", "finished"), (own, "finished")]
    found = ical_ray.tune({"job": job | {"loss.name": own}, "space": {"model.args.width": {"grid": [4, 32]}}})
    assert ical_ray.load(found["run_dir"], trust_code=True).class_vectors.shape == (
        3,
        found["best"]["model.args.width"],
    )
    assert found["model_uri"].startswith("models:/")
