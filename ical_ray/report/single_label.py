"""The sections of a report that are about one label for each row: which classes are confused, and at what angle."""

from typing import Any

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.metrics.confusion import angle_and_confusion
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.report import charts
from ical_ray.report.matrices import matrices_of
from ical_ray.runs.folder import Run
from ical_ray.tasks.single_label import SingleLabel

EXAMPLES, SCORES = 4, 3
TEXT_CHARACTERS, IMAGE_PIXELS = 400, 160


def confusion_sections(run: Run, dataset: Dataset | None) -> dict[str, Any]:
    result, (logits, truth) = run.result(), run.predictions("test")
    task = SingleLabel(run.model_config())
    link = angle_and_confusion(truth, task.predicted(logits), run.snapshots()["kept"]["class_vectors"])
    examples = [_examples(run, task, pair["classes"], logits, truth) if dataset else [] for pair in result["confused"]]
    if dataset:
        inputs = dataset.inputs_of([example["row"] for own in examples for example in own])
        examples = [
            [example | _shown(inputs[example["row"]], run.model_config()) for example in own] for own in examples
        ]
    return {
        "template": "single_label.html",
        "matrices": matrices_of(run),
        "pairs": [pair | {"examples": own} for pair, own in zip(result["confused"], examples, strict=True)],
        "link": link,
        "link_is_grouped": link and len(link.degrees) > charts.MOST_POINTS,
        "link_chart": link and charts.confusion_by_angle(link.degrees, link.error_rates),
        "classes": sorted(
            result["classes"].items(), key=lambda item: 2 if item[1]["recall"] is None else item[1]["recall"]
        ),
    }


def _examples(
    run: Run, task: SingleLabel, pair: list[str], logits: np.ndarray, truth: np.ndarray
) -> list[dict[str, Any]]:
    """The surest errors between two classes, taking the two directions in turns."""
    names = task.config.classes
    called, (a, b) = task.predicted(logits), map(names.index, pair)
    turns = []
    for true, wrong in (a, b), (b, a):
        errors = np.flatnonzero((truth == true) & (called == wrong))
        surest = errors[np.argsort(logits[errors, true] - logits[errors, wrong], kind="stable")]
        turns += list(enumerate(surest[:EXAMPLES].tolist()))
    examples, rows = [], run.rows("test")
    for _, place in sorted(turns)[:EXAMPLES]:
        scores = task.probabilities(logits[[place]])[0]
        best = np.argsort(-scores, kind="stable")[:SCORES].tolist()
        best = best if truth[place] in best else [*best[:-1], truth[place]]
        shown = [(names[number], scores[number], number == truth[place]) for number in best]
        examples.append({"row": int(rows[place]), "label": names[truth[place]], "scores": shown})
    return examples


def _shown(value: str | bytes, model_config: ModelConfig) -> dict[str, str]:
    if isinstance(value, bytes):
        return {"image": charts.data_uri("image/png", model_config.inputs.preview(value, IMAGE_PIXELS, "PNG"))}
    return {"text": value[:TEXT_CHARACTERS] + "…" * (len(value) > TEXT_CHARACTERS)}
