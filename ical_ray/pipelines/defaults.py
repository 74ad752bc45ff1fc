"""Completes a job: the user's keys over the defaults of its pipeline, task and loss. It refuses keys that clash."""

from ical_ray.config.defaults import fresh_name, storage_of
from ical_ray.config.job import Job
from ical_ray.config.keys import FIELDS, Keys, nest, without_none
from ical_ray.errors import JobError, suggestion
from ical_ray.factories import factory_called, is_own
from ical_ray.losses.base import Loss
from ical_ray.losses.registry import LOSSES, loss_of
from ical_ray.pipelines.arguments import completed
from ical_ray.pipelines.registry import choose_model
from ical_ray.pipelines.spec import PipelineSpec, has_first_defaults
from ical_ray.tasks.base import Task
from ical_ray.tasks.registry import TASKS

PAPER_LAMBDA = {"text": 0.1, "image": 1.0}
_OTHER_MODELS = {"text": "hf:NAME", "image": "timm:NAME, torchvision:NAME"}


def complete_job(given: Keys, modality: str, task: type[Task]) -> tuple[Job, PipelineSpec]:
    """Return the checked job with every default filled in, and the spec of its pipeline."""
    spec, given = choose_model(without_none(given), modality, task.name)
    loss_name = given.get("loss.name", task.default_loss)
    _check_model_name(given["model.name"], spec)
    check_loss_name(loss_name, task, "loss.name")
    loss = loss_of(loss_name, task.name)
    keeps_latest = given["model.freeze"] and not has_first_defaults(given)
    defaults = {
        "name": fresh_name(given, given["model.name"]),
        "storage": storage_of(given),
        "model.adapter": given["model.freeze"] and loss.acts_on_features and not given.get("model.hidden"),
        "train.metric": task.metric_called(given.get("train.metric")).option,
        "train.keep": "latest" if task.has_noisy_peaks or keeps_latest else "best",
        "model.head": loss.heads[0] if loss.heads else "linear",
        "loss.name": loss_name,
        "loss.lambda": PAPER_LAMBDA[modality] if loss_name == "ical" else 0.0,
        "loss.margin": loss.default_margin,
        **spec.training_defaults(given),
    }
    job = Job.model_validate(nest(defaults | given))
    _check_consistent(job, loss)
    job = _with_complete_args(job, spec, loss)
    spec.check(job)
    task.check(job)
    return job, spec


def check_loss_name(name: str, task: type[Task], key: str) -> None:
    """Refuse a loss that does not exist, or that is for the other task. `key` is where the job names it."""
    losses = LOSSES[task.name]
    if name in losses or is_own(name):
        return
    for other in TASKS.values():
        if name in LOSSES[other.name]:
            raise JobError(
                f"{key}: {name} is for {other.name} data, and this data is {task.name}. "
                f"Choose from: {', '.join(losses)}."
            )
    raise JobError(f"{key}: no loss is called {name}. {suggestion(name, losses)}")


def _check_model_name(name: str, spec: PipelineSpec) -> None:
    modality = spec.modality
    known = spec.pipeline_type().known_models(name, modality)
    if name not in known:
        raise JobError(
            f"model.name: no {modality} model is called {name}. {suggestion(name, known)} "
            f"There are also {_OTHER_MODELS[modality]} and py:MODULE:FACTORY."
        )


def _check_consistent(job: Job, loss: type[Loss]) -> None:
    if job.train.momentum and job.train.optimizer != "sgd":
        raise JobError(f"train.momentum is for train.optimizer=sgd, not {job.train.optimizer}. Leave it out.")
    if job.loss.margin and not loss.default_margin:
        raise JobError(f"loss.margin is L-Softmax's m, and loss.name is {job.loss.name}. Other margins are loss.args.")
    if loss.heads and job.model.head not in loss.heads:
        raise JobError(f"loss.name={job.loss.name} needs model.head={' or '.join(loss.heads)}. Leave model.head out.")
    if job.model.head != "cosine" and job.model.head_scale != FIELDS["model.head_scale"].default:
        raise JobError(f"model.head_scale is for model.head=cosine, not {job.model.head}. Leave it out.")
    if loss.acts_on_features and job.model.freeze and not (job.model.adapter or job.model.hidden):
        raise JobError(
            f"loss.name={job.loss.name} shapes the features, which model.freeze fixes. "
            "Set model.adapter=true or model.freeze=false."
        )


def _with_complete_args(job: Job, spec: PipelineSpec, loss: type[Loss]) -> Job:
    """Return the job with its factories' defaults in `model.args` and `loss.args`."""
    if is_own(job.model.name):
        model_factory = factory_called(job.model.name)
    else:
        model_factory = spec.pipeline_type().backbone_factory(job.model.name, spec.modality)
    loss_factory = factory_called(job.loss.name) if is_own(job.loss.name) else loss
    model = job.model.model_copy(update={"args": completed(model_factory, job.model.args, "model.args")})
    loss_section = job.loss.model_copy(update={"args": completed(loss_factory, job.loss.args, "loss.args")})
    return job.model_copy(update={"model": model, "loss": loss_section})
