"""What `abstain.precision` comes to for a finished run. It follows from the stored validation predictions."""

import numpy as np

from ical_ray.metrics import selective
from ical_ray.runs.folder import Run
from ical_ray.runs.records import Abstention
from ical_ray.tasks.base import Task
from ical_ray.tasks.deciders import AcceptanceRule
from ical_ray.tasks.registry import task_of

KEY = "abstain.precision"
FOLDS = 5  # over which multi-label thresholds are fitted anew
# A cross-validated run's rows were scored by the folds' models. The kept one is surer of itself, and so errs somewhat
# more above one threshold. So those rows must vouch for this share of the allowed errors: see docs/abstention.md.
ERROR_SHARE_WITH_FOLDS = 0.85


def acceptance_rule(run: Run, precision: float | None = None) -> AcceptanceRule | None:
    """Return the rule for this precision, or else for the run's own. Return None if there is neither."""
    precision = precision or run.keys().get(KEY)
    if not precision:
        return None
    task = task_of(run.model_config())
    logits, labels = run.predictions("val")
    groups = run.groups("val")
    held_out = (*held_out_outcomes(task, logits, labels, groups), groups)
    tested = 1 - ERROR_SHARE_WITH_FOLDS * (1 - precision) if "cross_validation" in run.result() else precision
    threshold = selective.lowest_threshold(*held_out, tested)
    rows_needed = selective.rows_needed(*held_out, tested) if threshold is None else 0
    return AcceptanceRule(precision, threshold, rows_needed)


def held_out_outcomes(
    task: Task, logits: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the validation rows' confidences and whether each is right, as they would be for new rows.

    A threshold for each label is enough to flatter the rows that it was fitted to. So there, each fold of the rows is
    decided by the thresholds that suit the others.
    """
    confidence = task.row_confidence(logits)
    is_right = task.outcomes(logits, labels).is_right()
    folds = np.unique(groups, return_inverse=True)[1] % FOLDS
    if task.config.label_sets and folds.any():
        for fold in np.unique(folds):
            in_fold = folds == fold
            fitted_to_others = task.calibrated(logits[~in_fold], labels[~in_fold])
            confidence[in_fold] = fitted_to_others.row_confidence(logits[in_fold])
            is_right[in_fold] = fitted_to_others.outcomes(logits[in_fold], labels[in_fold]).is_right()
    return confidence, is_right


def abstention_on(rule: AcceptanceRule | None, confidence: np.ndarray, is_right: np.ndarray) -> Abstention | None:
    """Return the rule, if there is one, with the share of these rows that it accepts and its precision on them."""
    if not rule:
        return None
    is_accepted = rule.accepts(confidence)
    return Abstention(
        precision=rule.precision,
        threshold=rule.threshold,
        accepted_share=float(is_accepted.mean()),
        accepted_precision=float(is_right[is_accepted].mean()) if is_accepted.any() else None,
        rows_needed=rule.rows_needed,
    )


def abstention_on_test_rows(run: Run, precision: float | None = None) -> Abstention | None:
    """Return what this precision, or else the run's own, comes to on the run's test rows."""
    rule = acceptance_rule(run, precision)
    if not rule:
        return None
    task = task_of(run.model_config())
    logits, labels = run.predictions("test")
    return abstention_on(rule, task.row_confidence(logits), task.outcomes(logits, labels).is_right())


def why_nothing_is_accepted(precision: float, rows_needed: int | None) -> str:
    """Return the sentences for a rule without a threshold."""
    if rows_needed is None:
        return (
            f"Nothing is accepted: on the validation rows the model is not {100 * precision:g}% precise even where it "
            f"is surest, so no number of rows like them would do. Lower {KEY}, or improve the model."
        )
    return (
        f"Nothing is accepted: the validation rows are too few to vouch for {100 * precision:g}% precision. That takes "
        f"about {rows_needed:,} more labelled rows for validation, or a lower {KEY}."
    )
