"""What MLflow is to hold of a run, a comparison or a search."""

from dataclasses import dataclass, field
from typing import Any

from ical_ray.config.keys import Keys
from ical_ray.io.paths import Location
from ical_ray.runs.folder import FILES, STUDY_RECORD, Run
from ical_ray.studies.folder import FAILURE, FINDINGS, Study, TrialRun


@dataclass(frozen=True)
class Entry:
    name: str
    record: dict[str, Any]  # with the `id` and the `versions`
    folder: Location
    params: Keys
    epochs: list[dict[str, Any]] = field(default_factory=list)
    metrics: dict[str, float | None] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    files: tuple[str, ...] = (*FILES, STUDY_RECORD, FINDINGS, FAILURE)


def of_run(run: Run, name: str, keys: Keys, tags: dict[str, str] | None = None) -> Entry:
    record = run.record()
    params = keys | {f"data.{key}": value for key, value in record["data"].items() if key.endswith("print") and value}
    epochs = [
        {key: value for key, value in epoch.items() if key not in ("val_rows", "closest_pairs", "stage")}
        for epoch in run.history()
    ]
    return Entry(name, record, run.folder, params, epochs, _final_metrics(run), tags or {})


def of_trial(trial: TrialRun, parent_id: str) -> Entry:
    tags = {"mlflow.parentRunId": parent_id, "ical.status": trial.status}
    return of_run(trial, trial.record()["trial"]["label"], trial.keys(), tags)


def of_study(study: Study, keys: Keys) -> Entry:
    record, metrics = study.record(), dict[str, float | None]()
    tags = {"ical.verb": record["verb"]}
    if (study.folder / FINDINGS).exists():
        findings = study.findings()
        tags["mlflow.note.content"] = "```\n" + findings["finding"].replace("`", "'") + "\n```"  # it is Markdown
        for number, arm in enumerate(findings.get("arms", [])):
            low, high = arm["interval"] or (None, None)
            figures = {"mean": arm["mean"], "difference": arm["difference"], "low": low, "high": high}
            metrics |= {_numbered(name, number, arm["name"]): value for name, value in figures.items()}
            tags |= {_numbered("verdict", number, arm["name"]): arm["verdict"]} if arm["verdict"] else {}
        if "best" in findings:
            metrics |= _final_metrics(study.winner) | {"trials": len(findings["trials"])}
            tags["best"] = " ".join(f"{key}={value}" for key, value in findings["best"].items())
    return Entry(keys["name"], record, study.folder, record["shared"] | keys, [], metrics, tags)


def _final_metrics(run: Run) -> dict[str, float | None]:
    if not run.finished:
        return {}
    result, coverage = run.result(), run.record()["data"]["vector_coverage"] or {}
    # Names that the epochs use too get a prefix: these describe the epoch that was kept, not the last one.
    figures = {name: value for name, value in result["metrics"].items() if not isinstance(value, str | list)}
    metrics = {name if name.startswith("test_") else f"best_{name}": value for name, value in figures.items()}
    metrics["best_epoch"] = result["best_epoch"]
    metrics |= {f"vector_coverage/{name}": share for name, share in coverage.items()}
    for number, (name, scores) in enumerate(result.get("classes", {}).items()):
        metrics |= {_numbered(f"test_{key}", number, name): scores[key] for key in ("recall", "ap") if key in scores}
    return metrics


def _numbered(group: str, number: int, name: str) -> str:
    """The number keeps apart names that differ only in characters that MLflow refuses."""
    return f"{group}/{number} {name.replace('/', '_')}"
