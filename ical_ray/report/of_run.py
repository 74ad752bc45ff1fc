"""The report of one model. A search's report ends with these sections too, for its winner."""

from typing import Any

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.pipelines.registry import spec_of
from ical_ray.report import charts
from ical_ray.report.multi_label import label_set_sections
from ical_ray.report.page import write_page
from ical_ray.report.sentences import measure_of, run_finding
from ical_ray.report.single_label import confusion_sections
from ical_ray.runs.folder import Run
from ical_ray.tasks.metrics import score_in

EPOCHS = 6


def write_run_report(run: Run, dataset: Dataset | None) -> None:
    """The run folder holds no inputs, so without the dataset the page shows no examples."""
    write_page(run, "run.html", finding=run_finding(run.result()), warnings=run.warnings(), run=sections(run, dataset))


def sections(run: Run, dataset: Dataset | None) -> dict[str, Any]:
    result, history = run.result(), run.history()
    scores = [([100 * score_in(epoch, "val") for epoch in history], charts.pen(1))]
    angles = zip(*([angle for *_, angle in epoch["closest_pairs"]] for epoch in history), strict=True)
    angle_lines = list(zip(angles, [charts.pen(1), charts.Pen("#7fb8d8"), charts.Pen("#c2dded")], strict=False))[::-1]
    epochs = np.unique([*np.linspace(1, len(history), EPOCHS).round().astype(int), result["best_epoch"]])
    second_stage = next((epoch["epoch"] for epoch in history if epoch.get("stage") != history[0].get("stage")), None)
    marks = result["best_epoch"], second_stage
    return (label_set_sections if run.model_config().label_sets else confusion_sections)(run, dataset) | {
        "result": result,
        "description": spec_of(run.model_config()).describe(run.keys()),
        "job": run.keys(),
        "record": run.record(),
        "names": list(result["classes"]),
        "second_stage": second_stage,
        "score_chart": charts.by_epoch(scores, f"Validation {measure_of(result['metrics'])}, %", *marks),
        "angle_chart": charts.by_epoch(angle_lines, "Smallest angles, degrees", *marks),
        "closest": [history[epoch - 1] for epoch in epochs],
    }
