"""An audit's judgement in the user's terms: class names, rows of their files, and the map that merges classes."""

import numpy as np
import pyarrow as pa

from ical_ray.audits.folds import can_be_judged, job_of_a_fold
from ical_ray.audits.judging import Judgement, judge
from ical_ray.audits.records import AuditFindings, Merge, Suspect
from ical_ray.data.dataset import PRESENT, Dataset
from ical_ray.data.label_map import label_map_argument
from ical_ray.data.readers.positions import positions_of
from ical_ray.data.split_faults import places
from ical_ray.runs.resolved_job import ResolvedJob

NO_BETTER_THAN_CHANCE = (
    "The folds' models are no better than chance, so they can judge no label. "
    "Try another model.name, more train.epochs or more rows"
)


def findings_of(resolved: ResolvedJob, logits: np.ndarray) -> tuple[AuditFindings, list[int]]:
    """Return what every row's out-of-fold logits (N, K) show, and the suspects' numbers in the dataset."""
    dataset = resolved.dataset
    is_judged = can_be_judged(resolved)
    rows = np.flatnonzero(is_judged)
    judgement = judge(resolved.task, logits[rows], dataset.labels[rows], dataset.identities[rows])
    label_map = _label_map(resolved, judgement)
    warnings = data_warnings(resolved)
    if not judgement.beats_chance:
        warnings.append(NO_BETTER_THAN_CHANCE)
    suspect_rows = rows[judgement.suspects]
    findings = AuditFindings(
        finding=_headline(judgement, len(rows)),
        task=resolved.task.name,
        modality=dataset.modality,
        rows=len(is_judged),
        unjudged_rows=len(is_judged) - len(rows),
        estimated_wrong=judgement.estimated_wrong,
        suspects=_suspects(dataset, suspect_rows, judgement),
        merges=_merges(resolved, judgement),
        label_map=label_map,
        label_map_argument=label_map_argument(label_map) if label_map else None,
        folds=len(resolved.folds),
        epochs=job_of_a_fold(resolved).epochs,
        warnings=warnings,
    )
    return findings, suspect_rows.tolist()


def data_warnings(resolved: ResolvedJob) -> list[str]:
    """Return the warnings that are known before any fold trains."""
    warnings = resolved.warnings.as_list()
    unjudged = np.flatnonzero(~can_be_judged(resolved))
    if len(unjudged):
        warnings.append(
            f"{len(unjudged):,} of {len(resolved.dataset.labels):,} rows cannot be judged, since no row of another "
            f"fold has their label: {places(resolved.dataset, unjudged)}"
        )
    return warnings


def suspects_table(findings: AuditFindings) -> pa.Table:
    """Return the suspects as `--output` writes them."""
    names = pa.list_(pa.string()) if findings["task"] == "multi-label" else pa.string()
    columns = {"row": pa.int64(), "id": pa.string(), "label": names, "suggested": names, "score": pa.float64()}
    schema = pa.schema(columns | {findings["modality"]: pa.large_string(), "file": pa.string()})
    return pa.Table.from_pylist(findings["suspects"], schema)


def _suspects(dataset: Dataset, rows: np.ndarray, judgement: Judgement) -> list[Suspect]:
    positions = positions_of(dataset, rows)
    texts = dataset.inputs_of(rows.tolist()) if dataset.modality == "text" else None
    suspects = []
    for row, score, suggested in zip(rows.tolist(), judgement.scores.tolist(), judgement.suggested, strict=True):
        position = positions[row]
        suspect = Suspect(
            row=position.row,
            id=dataset.id_of(row),
            label=_names_of(dataset, dataset.labels[row]),
            suggested=_names_of(dataset, suggested),
            score=score,
            file=position.file,
        )
        if texts is None:
            suspect["image"] = position.image
        else:
            suspect["text"] = texts[row]
        suspects.append(suspect)
    return suspects


def _names_of(dataset: Dataset, label: np.ndarray) -> str | list[str]:
    if dataset.multi_label:
        return [dataset.classes[number] for number in np.flatnonzero(label == PRESENT)]
    return dataset.classes[int(label)]


def _merges(resolved: ResolvedJob, judgement: Judgement) -> list[Merge]:
    counts = resolved.task.class_counts(resolved.dataset.labels).tolist()
    merges = []
    for twins in judgement.twins:
        pair = sorted(twins.classes, key=lambda number: -counts[number])
        merge = Merge(
            classes=[resolved.dataset.classes[number] for number in pair],
            rows=[counts[number] for number in pair],
            auroc=twins.auroc,
            auroc_against_others=twins.auroc_against_others,
        )
        merges.append(merge)
    return merges


def _label_map(resolved: ResolvedJob, judgement: Judgement) -> dict[str, str] | None:
    """The job's own entries stay as they are: where one leads to a class that is now merged, the chain is followed."""
    names = resolved.dataset.classes
    merges = {names[old]: names[new] for old, new in enumerate(judgement.merged_into) if old != new}
    return (resolved.job.data.label_map or {}) | merges if merges else None


def _headline(judgement: Judgement, rows: int) -> str:
    if not judgement.beats_chance:
        return "The model learnt too little to judge the labels."
    if len(judgement.suspects):
        estimate = max(judgement.estimated_wrong, 1)
        share = f"{100 * estimate / rows:.2g}%"
        sentence = f"About {estimate:,} of {rows:,} rows ({share}) {'has' if estimate == 1 else 'have'} a wrong label."
    else:
        sentence = f"None of {rows:,} rows has a label that stands out as wrong."
    pairs = len(judgement.twins)
    if pairs:
        sentence += f" {pairs:,} {'pair' if pairs == 1 else 'pairs'} of classes cannot be told apart."
    return sentence
