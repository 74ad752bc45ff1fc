"""What a search without a space file tries."""

import itertools

import pytest

from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.config.keys import keys_of
from ical_ray.config.space_file import read_space
from ical_ray.pipelines.defaults import complete_job
from ical_ray.pipelines.text_encoder.spec import MULTILINGUAL_MODEL
from ical_ray.studies.built_in import BuiltInSearch
from ical_ray.studies.costs import Costs
from ical_ray.tasks.registry import TASKS
from tests.support.samples import prepare_locally


def search(keys):
    return BuiltInSearch(given_keys(keys | {"name": "x"}))


def sampled(found, count, scored=()):
    return list(itertools.islice(found.sampled(scored, 0), count))


def costly_jobs(keys, modality, task):
    job, spec = complete_job(keys, modality, TASKS[task])
    return job, [complete_job(keys | costly.keys, modality, TASKS[task])[0] for costly in spec.candidates(job).costly]


def test_the_control_comes_first_then_the_head_the_losses_and_fine_tuning(tickets, encoder):
    found = search({"data.path": tickets["data.path"], "model.name": f"hf:{encoder}"})
    points = [candidate.keys for candidate in found.planned()]
    first_keys = [key for key, _ in itertools.groupby(next(iter(point), None) for point in points)]
    head = ["model.standardise", "model.hidden", "model.dropout", "train.learning_rate", "train.epochs"]
    assert first_keys == [None, *head, "loss.name", "loss.lambda", "loss.name", "model.freeze"]
    assert (found.trials, found.minutes, found.keeps_control) == (None, 20, True)
    assert len(found.resolved_jobs) == 1


@pytest.mark.parametrize(
    "given",
    [
        {"loss.name": "softmax", "train.epochs": 3},
        {"loss.lambda": 0.5, "model.args.dropout": 0.1},
        {"loss.name": "lsoftmax", "loss.margin": 3, "train.learning_rate": 0.5},
    ],
)
def test_no_trial_changes_a_given_key(given):
    found = search({"data.name": "digits"} | given)
    jobs = [found.resolve(candidate.keys).job for candidate in found.planned()]
    jobs += [resolved.job for _, resolved in sampled(found, 12)]
    assert all(given.items() <= keys_of(job).items() for job in jobs)
    assert {job.loss.ical_lambda for job in jobs} == {given.get("loss.lambda", 0)}
    assert len({job.model_dump_json() for job in jobs}) > 5


def test_multi_label_data_gets_its_own_losses(scenes):
    found = search(scenes)
    jobs = [found.resolve(candidate.keys).job for candidate in found.planned()]
    assert {job.loss.name for job in jobs} == {"binary-cross-entropy", "asymmetric"}
    assert {job.loss.ical_lambda for job in jobs} == {0, 0.1, 1}


@pytest.mark.parametrize("task", list(TASKS))
@pytest.mark.parametrize("modality", ["text", "image"])
def test_each_default_has_larger_backbones_and_then_fine_tuning(modality, task):
    control, jobs = costly_jobs({"data.path": "data"}, modality, task)
    *larger, own, largest = jobs
    assert all(job.model.freeze and job.model.name != control.model.name for job in larger)
    assert (own.model.name, own.model.freeze) == (control.model.name, False)
    assert (largest.model.name, largest.model.freeze) == (larger[-1].model.name, False)


def test_the_multilingual_default_is_followed_by_multilingual_encoders_only():
    job, spec = complete_job({"model.name": MULTILINGUAL_MODEL}, "text", TASKS["single-label"])
    repositories = [candidate.repository for candidate in spec.candidates(job).costly if candidate.repository]
    assert repositories
    assert all("multilingual" in name for name in repositories)


def test_on_few_rows_every_trial_cross_validates_and_test_rows_are_held_out(tickets, encoder):
    found = search({"data.path": tickets["data.path"], "model.name": f"hf:{encoder}"})
    split = found.control.split
    assert len(found.control.folds) == len(found.resolve({"model.freeze": False}).folds) == 5
    assert len(split.test)
    assert not set(split.test) & {*split.train, *split.val}


def test_the_sampler_goes_on_with_the_backbone_that_leads(tickets, pretrained_encoder):
    found = search({"data.path": tickets["data.path"]})
    larger = found.offer.costly[0].keys
    scored = [(found.control_keys | keys, score) for keys, score in [({}, 0.8), (larger, 0.85)]]
    fine_tuned = (found.control_keys | {"model.freeze": False}, 0.9)
    assert found._leading_backbone([*scored, fine_tuned]) == larger
    assert found._leading_backbone([scored[0], fine_tuned]) == {}


def test_a_job_file_can_ask_for_the_built_in_space(tmp_path):
    (tmp_path / "job.yaml").write_text("data: {name: digits}")
    (tmp_path / "space.yaml").write_text("job: job.yaml\nspace: built-in")
    assert read_space(tmp_path / "space.yaml") == read_space({"data.name": "digits"})
    with pytest.raises(JobError, match="Leave first out"):
        read_space({"space": "built-in", "first": [{"loss.name": "ical"}]})


def test_the_features_of_boxes_are_timed_from_the_cache(scenes, pretrained_resnet, tmp_path):
    few = {"data.path": scenes["data.val_path"], "hypotheses.generator": "uniform", "hypotheses.count": 5}
    control, _ = prepare_locally(few | {"model.name": pretrained_resnet, "storage": tmp_path})
    costs = Costs(control)
    larger, own, largest = (
        costs.seconds(candidate, control.job, workers=2, use_gpu=False)
        for candidate in control.spec.candidates(control.job).costly
    )
    assert larger < own < largest

    fine_tuning = control.spec.candidates(control.job).costly[1]
    on_more_cores = control.with_keys("scaling", cpus_per_worker=4).job
    assert costs.seconds(fine_tuning, on_more_cores, workers=1, use_gpu=False) < own
