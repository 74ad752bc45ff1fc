"""The report of one model. A search's report ends with these sections too, for its winner."""

from typing import Any

import numpy as np

from ical_ray.analysis.confusion import angle_and_confusion
from ical_ray.data.corpus import Corpus
from ical_ray.data.images import thumbnail
from ical_ray.report import charts
from ical_ray.report.matrices import matrices_of
from ical_ray.report.page import write_page
from ical_ray.report.sentences import run_finding
from ical_ray.runs.folder import Run
from ical_ray.tasks import single_label

EXAMPLES, SCORES, EPOCHS = 4, 3, 6
TEXT_CHARACTERS, IMAGE_PIXELS = 400, 160


def write_run_report(run: Run, corpus: Corpus | None) -> None:
    """The run folder holds no inputs, so without the corpus the page shows no examples."""
    write_page(run, "run.html", finding=run_finding(run.result()), run=sections(run, corpus))


def sections(run: Run, corpus: Corpus | None) -> dict[str, Any]:
    result, history = run.result(), run.history()
    (logits, truth), names = run.predictions("test"), list(result["classes"])
    link = angle_and_confusion(truth, single_label.predicted(logits), run.snapshots()["kept"]["class_vectors"])
    accuracy = [100 * epoch[single_label.SELECT_BY] for epoch in history]
    angles = zip(*([angle for *_, angle in epoch["closest_pairs"]] for epoch in history), strict=True)
    angle_lines = list(zip(angles, [charts.colour(1), "#7fb8d8", "#c2dded"], strict=False))[::-1]
    epochs = np.unique([*np.linspace(1, len(history), EPOCHS).round().astype(int), result["best_epoch"]])
    return {
        "result": result,
        "job": run.keys(),
        "record": run.record(),
        "names": names,
        "matrices": matrices_of(run),
        "pairs": [
            pair | {"examples": _examples(run, corpus, names, pair["classes"], logits, truth) if corpus else []}
            for pair in result["confused"]
        ],
        "link": link,
        "link_is_grouped": link and len(link.degrees) > charts.MOST_POINTS,
        "link_chart": link and charts.confusion_by_angle(link.degrees, link.error_rates),
        "accuracy_chart": charts.by_epoch(
            [(accuracy, charts.colour(1))], "Validation accuracy, %", result["best_epoch"]
        ),
        "angle_chart": charts.by_epoch(angle_lines, "Smallest angles, degrees", result["best_epoch"]),
        "closest": [history[epoch - 1] for epoch in epochs],
        "classes": sorted(
            result["classes"].items(), key=lambda item: 2 if item[1]["recall"] is None else item[1]["recall"]
        ),
    }


def _examples(
    run: Run, corpus: Corpus, names: list[str], pair: list[str], logits: np.ndarray, truth: np.ndarray
) -> list[dict[str, Any]]:
    """The surest errors between two classes, taking the two directions in turns."""
    called, (a, b) = single_label.predicted(logits), map(names.index, pair)
    turns = []
    for true, wrong in (a, b), (b, a):
        errors = np.flatnonzero((truth == true) & (called == wrong))
        surest = errors[np.argsort(logits[errors, true] - logits[errors, wrong], kind="stable")]
        turns += list(enumerate(surest[:EXAMPLES].tolist()))
    examples, rows = [], run.rows("test")
    for _, place in sorted(turns)[:EXAMPLES]:
        scores = single_label.probabilities(logits[[place]])[0]
        best = np.argsort(-scores, kind="stable")[:SCORES].tolist()
        best = best if truth[place] in best else [*best[:-1], truth[place]]
        shown = [(names[number], scores[number], number == truth[place]) for number in best]
        examples.append(_input(corpus, int(rows[place])) | {"label": names[truth[place]], "scores": shown})
    return examples


def _input(corpus: Corpus, row: int) -> dict[str, str]:
    value = corpus.inputs[row].as_py()
    if corpus.modality == "image":
        return {"image": charts.data_uri("image/png", thumbnail(value, IMAGE_PIXELS))}
    return {"text": value[:TEXT_CHARACTERS] + "…" * (len(value) > TEXT_CHARACTERS)}
