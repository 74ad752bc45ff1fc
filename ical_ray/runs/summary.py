"""What `train` and `tune` say of a finished run."""

from ical_ray.factories import is_own
from ical_ray.losses.registry import loss_of
from ical_ray.runs.folder import Run
from ical_ray.runs.records import RunResult, RunSummary, with_scores
from ical_ray.tasks.records import Evaluation
from ical_ray.tasks.registry import task_of


def summarise_run(run: Run) -> RunSummary:
    """Return what the JSON of `train` and of `tune` takes from a finished run's folder."""
    result = run.result()
    result["warnings"] = run.warnings()
    coverage = run.record()["data"]["vector_coverage"]
    summary = RunSummary(**result, vector_coverage=coverage, angular_loss=has_angular_loss(run))
    if _lacks_intervals(result):
        summary["rescored"] = _rescore(run)
    return summary


def full_result(run: Run) -> RunResult:
    """Return a run's result with all of today's figures, whichever release stored it."""
    result = run.result()
    return with_scores(result, _rescore(run)) if _lacks_intervals(result) else result


def has_angular_loss(run: Run) -> bool:
    """Whether the run's loss is about the angles between class vectors."""
    keys = run.keys()
    if keys["loss.lambda"]:
        return True
    # A user's loss is not asked, since that would run the code that a stored job names.
    return not is_own(keys["loss.name"]) and loss_of(keys["loss.name"], run.model_config().task).is_angular


def _lacks_intervals(result: RunResult) -> bool:
    return "test_groups" not in result["metrics"]


def _rescore(run: Run) -> Evaluation:
    """Score the stored predictions of the test rows."""
    task = task_of(run.model_config())
    outcomes = task.outcomes(*run.predictions("test"))
    return task.evaluate(outcomes, run.groups("test"), run.snapshots()["kept"]["class_vectors"])
