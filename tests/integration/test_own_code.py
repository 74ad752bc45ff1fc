"""`py:` backbones and losses."""

import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ical_ray
from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.runs.resolved_job import JobResolver, resolve_job
from ical_ray.studies.design import design
from tests.support.cli import ical
from tests.support.own_package import MINE, PARTS, own_package
from tests.support.samples import train_locally


@pytest.fixture
def job(tickets, tmp_path):
    with own_package(tmp_path / "work"):
        yield {key: value for key, value in tickets.items() if key != "model.args.dim"} | {"storage": tmp_path / "runs"}


def test_the_examples_train_and_focal_without_focus_is_softmax(tickets, tmp_path):
    job = tickets | {"model.name": "py:examples.bag_of_words:bag_of_words", "storage": tmp_path, "train.epochs": 15}
    softmax = train_locally(job | {"loss.name": "softmax", "name": "a"})
    unfocused = train_locally(job | {"loss.name": "py:examples.focal:Focal", "loss.args.gamma": 0, "name": "b"})
    focal = train_locally(job | {"loss.name": "py:examples.focal:Focal", "name": "c"})
    np.testing.assert_allclose(unfocused.predictions("test")[0], softmax.predictions("test")[0], atol=1e-5)
    assert focal.history()[0]["loss"] < softmax.history()[0]["loss"] / 2
    assert focal.result()["metrics"]["test_accuracy"] > 0.9
    assert (focal.keys()["loss.args.gamma"], focal.keys()["model.args.dropout"]) == (2, 0.2)


def test_a_run_carries_its_models_code_and_runs_it_only_when_trusted(job, tmp_path):
    run = train_locally(job | {"model.name": "py:mine.nets:net", "model.args.width": 16})
    assert list(run.model_config().code) == ["mine/__init__.py", "mine/nets.py", "mine/parts.py"]
    expected = ical_ray.load(run.folder.local, trust_code=True).logits("login")

    Path("mine/parts.py").write_text("raise SystemExit('the stored file should be used')")
    for name in "mine", "mine.nets", "mine.parts":
        del sys.modules[name]
    for arguments in ["evaluate", run.folder], ["predict", run.folder, job["data.path"]]:
        assert "--trust-code" in ical(*arguments).stderr
        assert "mine" not in sys.modules
    assert ical("evaluate", run.folder, "--trust-code").exit_code == 0
    assert np.array_equal(ical_ray.load(run.folder.local, trust_code=True).logits("login"), expected)
    with pytest.raises(JobError, match="the stored file should be used"):  # a new job takes today's files
        resolve_job(given_keys(job | {"model.name": "py:mine.nets:net"}))


def test_a_module_that_was_imported_before_an_edit_is_not_used(job):
    run = train_locally(job | {"model.name": "py:mine.nets:net", "train.epochs": 1})
    expected = ical_ray.load(run.folder.local, trust_code=True).logits("login")
    Path("mine/nets.py").write_text(MINE.replace("nn.ReLU", "nn.Sigmoid"))
    importlib.reload(sys.modules["mine.nets"])
    Path("mine/nets.py").write_text(MINE)
    assert np.array_equal(ical_ray.load(run.folder.local, trust_code=True).logits("login"), expected)


def test_an_own_loss_leaves_a_model_that_needs_no_trust_and_its_weights_follow_the_seed(job):
    job |= {"loss.name": "py:mine.nets:Learnt", "loss.args.anything": [1], "model.args.dim": 8, "train.epochs": 1}
    first, second = (train_locally(job | {"name": name}) for name in "ab")
    shutil.rmtree("mine")
    assert np.array_equal(*(ical_ray.load(run.folder.local).logits("login") for run in (first, second)))


def test_an_own_backbone_reads_images(job):
    run = train_locally(
        {"data.name": "digits", "model.name": "py:mine.nets:net", "model.args.width": 32} | {"storage": job["storage"]}
    )
    assert run.result()["metrics"]["test_accuracy"] > 0.9


def test_running_again_needs_the_same_code_and_its_name(job):
    job |= {"model.name": "py:mine.nets:net", "name": "mine", "train.epochs": 1}
    (train_locally(job).folder.local / "result.json").unlink()
    with pytest.raises(JobError, match=r"uses py:mine\.nets:net, and code is imported only if the command names it"):
        ical_ray.train({"name": "mine", "storage": job["storage"]})
    Path("mine/parts.py").write_text(PARTS + "\nCHANGED = True")
    with pytest.raises(JobError, match="the code of a py: model or loss has changed"):
        ical_ray.train(job)


def test_in_a_comparison_its_arguments_reach_only_the_loss_that_takes_them(tickets):
    keys = given_keys(tickets, ["compare.losses=[softmax,py:examples.focal:Focal]", "loss.args.gamma=1"])
    (cell,) = design(keys, JobResolver())
    assert [arm.resolved.job.loss.args for arm in cell.arms] == [{}, {"gamma": 1}]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.name": "py:mine/nets.py:net"}, "should be py:MODULE:FACTORY"),
        ({"model.name": "py:mine.nets"}, "should be py:MODULE:FACTORY"),
        ({"model.name": "py:yours.nets:net"}, "there is no module yours.nets in"),
        ({"model.name": "py:mine.nets:nets"}, "has no function or class nets. Did you mean net"),
        ({"model.name": "py:mine.nets:net", "model.args.wdth": 3}, "Did you mean model.args.width"),
        ({"model.name": "py:mine.nets:net", "model.args.width": "wide"}, "model.args.width cannot be 'wide'"),
        ({"model.name": "py:mine.nets:net", "model.freeze": True}, "needs a pretrained backbone"),
        ({"model.name": "py:mine.nets:needs"}, "model.args.size has no default"),
        ({"model.name": "py:mine.nets:fails"}, r"failed in .*nets\.py, line 13: ZeroDivisionError"),
        ({"model.name": "py:mine.nets:no_module"}, "should give a torch.nn.Module, and gives int"),
        ({"model.name": "py:mine.nets:wrong_shape"}, r"For 3 rows it gives \(3, 40, 4\)"),
        ({"loss.name": "py:mine.nets:mean_loss"}, "each row's loss.*reduction='none'"),
        ({"loss.name": "py:builtins:dict"}, "no signature"),
        ({"loss.name": "py:mine.nets:no_gradient"}, "without a gradient"),
    ],
)
def test_a_mistake_is_named_before_any_work(job, keys, message):
    with pytest.raises(JobError, match=message):
        resolve_job(given_keys(job | keys))


NOISY = """
import ctypes, os, sys
from torch import nn

def make_noise(*_):
    print("noise from Python")
    print("noise past the redirection", file=sys.__stdout__)
    ctypes.CDLL(None).puts(b"noise from C")
    os.system("echo noise from a subprocess")

make_noise()

def net(words):
    bag = nn.EmbeddingBag(words.count, 8)
    bag.register_forward_hook(make_noise)
    return bag
"""


def test_what_a_model_prints_stays_out_of_the_result(job):
    def stdout_of(*arguments):
        done = subprocess.run([sys.executable, "-m", "ical_ray", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "noise from C" in done.stderr
        return done.stdout

    Path("noisy.py").write_text(NOISY)
    keys = job | {"model.name": "py:noisy:net", "train.epochs": 1}
    result = json.loads(stdout_of("train", *(f"{key}={value}" for key, value in keys.items()), "--json"))
    rows = stdout_of("predict", result["run_dir"], job["data.test_path"], "--trust-code")
    assert len(rows.splitlines()) == 1 + 30
