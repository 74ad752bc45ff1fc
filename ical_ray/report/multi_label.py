"""The sections of a report on label sets: each class's AP, and for HCP the boxes behind test images' labels."""

from typing import Any

import numpy as np

from ical_ray.data.dataset import ABSENT, PRESENT, Dataset
from ical_ray.report import charts
from ical_ray.report.sentences import by_ap
from ical_ray.runs.folder import Run
from ical_ray.tasks.registry import task_of

CLASSES_SHOWN, MISTAKES_SHOWN, MOST_BOXES = 20, 4, 4
IMAGE_PIXELS = 320


def label_set_sections(run: Run, dataset: Dataset | None) -> dict[str, Any]:
    galleries = _galleries(run, dataset) if dataset and run.boxes("test") is not None else {}
    return {"template": "multi_label.html", "classes": by_ap(run.result()["classes"]), "galleries": galleries}


def _galleries(run: Run, dataset: Dataset) -> dict[str, list[dict[str, Any]]]:
    task, (logits, truth) = task_of(run.model_config()), run.predictions("test")
    called, confidence = task.predicted(logits), task.probabilities(logits)
    names, boxes, rows = task.config.classes, run.boxes("test"), run.rows("test")
    inputs = run.model_config().inputs

    def picture(place: int, subject: int) -> dict[str, Any]:
        """With the box of the class that it is shown for, and those of its other predicted labels."""
        others = [number for number in np.argsort(-logits[place]) if called[place, number] and number != subject]
        marks = [
            {
                "name": names[number],
                "confidence": confidence[place, number],
                "box": 100 * boxes[place, number],
                "outcome": _outcome(called[place, number], truth[place, number]),
            }
            for number in [subject, *others][:MOST_BOXES]
        ]
        image = charts.data_uri("image/jpeg", inputs.preview(images[rows[place]], IMAGE_PIXELS, "JPEG"))
        return {"image": image, "marks": marks, "labels": [names[k] for k in np.flatnonzero(truth[place] == PRESENT)]}

    def surest(mistakes: np.ndarray, sureness: np.ndarray) -> list[list[int]]:
        """Places and classes, with no image twice."""
        pairs = np.argwhere(mistakes)[np.argsort(-sureness[mistakes], kind="stable")]
        return pairs[np.sort(np.unique(pairs[:, 0], return_index=True)[1])[:MISTAKES_SHOWN]].tolist()

    commonest = np.argsort(-(truth == PRESENT).sum(axis=0), kind="stable")[:CLASSES_SHOWN]
    shown: dict[str, list[list[Any]]] = {
        "Each class's highest score": [[logits[:, k].argmax(), k] for k in sorted(commonest) if called[:, k].any()],
        "The surest wrong labels": surest(called & (truth == ABSENT), logits),
        "The worst misses": surest(~called & (truth == PRESENT), -logits),
    }
    images = dataset.inputs_of([rows[place] for pairs in shown.values() for place, _ in pairs])
    return {title: [picture(*pair) for pair in pairs] for title, pairs in shown.items() if pairs}


def _outcome(called: bool, truth: int) -> str:
    if truth == PRESENT:
        return "right" if called else "missed"
    return "wrong" if truth == ABSENT else "difficult"
