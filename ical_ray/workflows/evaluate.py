"""`ical evaluate`: score a finished run on its own test rows or on other data, alone or against another run."""

import os
from typing import Any, cast

from ical_ray.backends.gpus import DEVICE_KEYS, move_predictors
from ical_ray.config.defaults import scaling_section
from ical_ray.config.given import Overrides, only_keys
from ical_ray.config.keys import Keys
from ical_ray.data.warning_log import announce
from ical_ray.runs import abstention
from ical_ray.runs.evaluation_data import CANNOT_TELL, DATA_KEYS, read_given_data, unseen_rows
from ical_ray.runs.folder import HASHES, Run
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.records import EvaluateResult
from ical_ray.runs.scored_rows import score_rows, stored_test_rows
from ical_ray.tasks.records import Metrics
from ical_ray.workflows.against import evaluate_against

KEYS = (*DATA_KEYS, "train.metric", abstention.KEY, *DEVICE_KEYS)
PathOrUri = str | os.PathLike[str]


def evaluate(
    run_dir: PathOrUri, overrides: Overrides, trust_code: bool = False, against: PathOrUri | None = None
) -> EvaluateResult:
    keys = only_keys(overrides, KEYS, "evaluate")
    scaling = scaling_section({key: keys.pop(key) for key in DEVICE_KEYS if key in keys})
    run = Run.open_finished(run_dir)
    predictor = Predictor(run, trust_code, abstention.acceptance_rule(run, keys.pop(abstention.KEY, None)))
    metric = keys.pop("train.metric", None)
    predictor.task.metric_called(metric)  # which refuses a wrong name before any work
    if against is not None:
        other_run = Run.open_finished(against)
        other_predictor = Predictor(other_run, trust_code)
        move_predictors([predictor, other_predictor], scaling)
        result = evaluate_against(run, predictor, other_run, other_predictor, keys, metric)
    elif keys:
        move_predictors([predictor], scaling)
        result = _on_given_data(run, predictor, keys, metric)
    else:
        result = _on_own_test_rows(run, predictor, metric)
    announce(result["warnings"])
    return result


def _on_own_test_rows(run: Run, predictor: Predictor, metric: str | None) -> EvaluateResult:
    can_tell = run.has(HASHES)
    scored = stored_test_rows(run).going_by(metric)
    result = EvaluateResult(
        **scored.evaluation(),
        abstention=scored.abstention(predictor.rule),
        seen_rows=0 if can_tell else None,
        warnings=run.warnings() if can_tell else [*run.warnings(), CANNOT_TELL],
        run_dir=run.folder.uri,
    )
    stored = run.result()
    if "cross_validation" in stored:
        # Each fold had thresholds of its own, so the model's would give other figures.
        figures: dict[str, Any] = dict(stored["metrics"]) | {"metric": result["metrics"]["metric"]}
        result["metrics"] = cast(Metrics, {name: figures[name] for name in result["metrics"]})
        result["classes"] = stored["classes"]
        result["cross_validation"] = stored["cross_validation"]
    return result


def _on_given_data(run: Run, predictor: Predictor, keys: Keys, metric: str | None) -> EvaluateResult:
    """Run the model on the data's test split, or else on all its rows, but for those that it was trained on."""
    data = read_given_data(keys, run.keys(), predictor, predictor.classes)
    data.check_suits(predictor)
    rows, overlap, warnings = unseen_rows(run, data)
    scored = score_rows(predictor, data, rows).going_by(metric)
    return EvaluateResult(
        **scored.evaluation(),
        abstention=scored.abstention(predictor.rule),
        seen_rows=len(overlap.seen) if overlap else None,
        warnings=warnings + scored.warnings,
        run_dir=run.folder.uri,
    )
