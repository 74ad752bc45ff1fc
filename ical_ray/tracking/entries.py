"""What MLflow is to hold of a run, a comparison or a search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from ical_ray.audits.folder import Audit
from ical_ray.config.keys import Keys
from ical_ray.io.paths import Location
from ical_ray.runs.folder import Run
from ical_ray.runs.records import Record
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.records import FINDINGS, ArmSummary, BaselineSummary, ComparisonFindings, SearchFindings
from ical_ray.tasks.records import ClassScores, EpochRecord

MetricValues = dict[str, float | None]
_NOT_EPOCH_METRICS = ("epoch", "val_rows", "closest_pairs", "stage")


@dataclass(frozen=True)
class Entry:
    """The content of one MLflow run."""

    name: str
    record: Record
    folder: Location
    params: Keys
    epochs: dict[int, dict[str, float]] = field(default_factory=dict)  # each epoch's metrics, by its number
    metrics: MetricValues = field(default_factory=dict)  # of the end. One that is None is not sent.
    tags: dict[str, str] = field(default_factory=dict)


def of_run(run: Run, name: str, keys: Keys, tags: dict[str, str] | None = None) -> Entry:
    record = run.record()
    facts = record["data"].items()
    fingerprints = {f"data.{key}": value for key, value in facts if key.endswith("fingerprint") and value}
    epochs = {epoch["epoch"]: _epoch_metrics(epoch) for epoch in run.history()}
    return Entry(name, record, run.folder, keys | fingerprints, epochs, _final_metrics(run), tags or {})


def of_trial(trial: TrialRun, parent_id: str) -> Entry:
    tags = {"mlflow.parentRunId": parent_id, "ical.status": trial.status}
    return of_run(trial, trial.record()["trial"]["label"], trial.keys(), tags)


def of_audit(audit: Audit, keys: Keys) -> Entry:
    metrics: MetricValues = {}
    tags = {"ical.verb": "audit"}
    if audit.finished:
        findings = audit.findings()
        tags["mlflow.note.content"] = _as_code_block(findings["finding"])
        metrics = {
            "rows": findings["rows"],
            "unjudged_rows": findings["unjudged_rows"],
            "estimated_wrong": findings["estimated_wrong"],
            "suspects": len(findings["suspects"]),
            "merges": len(findings["merges"]),
        }
    return Entry(keys["name"], audit.record(), audit.folder, keys, metrics=metrics, tags=tags)


def of_study(study: Study, keys: Keys) -> Entry:
    record = study.record()
    metrics: MetricValues = {}
    tags: dict[str, str] = {"ical.verb": record["verb"]}
    if study.has(FINDINGS):
        findings = study.findings()
        tags["mlflow.note.content"] = _as_code_block(findings["finding"])
        if record["verb"] == "compare":
            arms = cast(ComparisonFindings, findings)["arms"]
            metrics = _arm_metrics(arms)
            tags |= _verdict_tags(arms)
        else:
            search = cast(SearchFindings, findings)
            metrics = _final_metrics(study.winner)
            metrics["trials"] = len(search["trials"])
            for name in "control", "unchanged_job":
                baseline = cast(BaselineSummary | None, search.get(name))  # findings of format 1 have neither
                if baseline:
                    metrics |= _baseline_metrics(name, baseline)
                    tags[f"{name}.kept"] = str(baseline["kept"]).lower()
            tags["best"] = " ".join(f"{key}={value}" for key, value in search["best"].items())
    return Entry(keys["name"], record, study.folder, record["shared"] | keys, metrics=metrics, tags=tags)


def _as_code_block(text: str) -> str:
    """Return a text so that MLflow, which reads a note as Markdown, interprets nothing in it."""
    without_fences = text.replace("`", "'")
    return f"```\n{without_fences}\n```"


def _arm_metrics(arms: Sequence[ArmSummary]) -> MetricValues:
    metrics: MetricValues = {}
    for number, arm in enumerate(arms):
        low, high = arm["interval"] or (None, None)
        figures = {"mean": arm["mean"], "difference": arm["difference"], "low": low, "high": high}
        for group, value in figures.items():
            metrics[_name_in_group(group, number, arm["name"])] = value
    return metrics


def _baseline_metrics(name: str, baseline: BaselineSummary) -> MetricValues:
    low, high = baseline["interval"] or (None, None)
    figures = _as_numbers({key: value for key, value in baseline.items() if key.startswith(("val_", "test_"))})
    margin = {"difference": baseline["difference"], "low": low, "high": high}
    return {f"{name}/{key}": value for key, value in (figures | margin).items()}


def _as_numbers(figures: Mapping[str, object]) -> MetricValues:
    """Return those that MLflow can hold. An interval becomes its two ends."""
    numbers: MetricValues = {}
    for name, value in figures.items():
        if isinstance(value, int | float):
            numbers[name] = value
        elif name.endswith("_interval") and value:
            low, high = cast(list[float], value)
            numbers |= {f"{name}/low": low, f"{name}/high": high}
    return numbers


def _verdict_tags(arms: Sequence[ArmSummary]) -> dict[str, str]:
    return {
        _name_in_group("verdict", number, arm["name"]): arm["verdict"]
        for number, arm in enumerate(arms)
        if arm["verdict"]
    }


def _epoch_metrics(epoch: EpochRecord) -> dict[str, float]:
    return {name: cast(float, value) for name, value in epoch.items() if name not in _NOT_EPOCH_METRICS}


def _final_metrics(run: Run) -> MetricValues:
    if not run.finished:
        return {}
    result = run.result()
    metrics: MetricValues = {}
    for name, value in _as_numbers(result["metrics"]).items():
        # The epochs use the other names too. These describe the epoch that was kept, and not the last one.
        metrics[name if name.startswith(("test_", "majority_")) else f"best_{name}"] = value
    metrics["best_epoch"] = result["best_epoch"]
    coverage = run.record()["data"]["vector_coverage"] or {}
    for name, share in coverage.items():
        metrics[f"vector_coverage/{name}"] = share
    return metrics | _class_metrics(result.get("classes", {}))


def _class_metrics(classes: Mapping[str, ClassScores]) -> MetricValues:
    metrics: MetricValues = {}
    for number, (name, scores) in enumerate(classes.items()):
        metrics[_name_in_group("test_recall", number, name)] = scores.get("recall")
        metrics[_name_in_group("test_ap", number, name)] = scores.get("ap")
    return metrics


def _name_in_group(group: str, number: int, name: str) -> str:
    """Return a name that MLflow shows under the group.

    The number keeps apart names that differ only in characters that MLflow refuses.
    """
    return f"{group}/{number} {name.replace('/', '_')}"
