"""What `classifier.load` returns: an exported folder's model, on ONNX Runtime. The folder holds a copy of this file."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ical_ray.errors import JobError
from ical_ray.pipelines.outputs import ModelOutputs
from ical_ray.pipelines.runner import Arrays, Runner
from ical_ray.runs.base_predictor import BasePredictor
from ical_ray.tasks.deciders import AcceptanceRule, MultiLabelDecider, SingleLabelDecider

GRAPH = "model.onnx"
SETTINGS = "classifier.json"
ROWS_AT_ONCE = 1024  # whose prepared inputs and features are held in memory
_ERRORS_ONLY = 3  # a level of ONNX Runtime's log


def import_runtime() -> Any:
    """Import ONNX Runtime. Its wheels report their use to Microsoft, unless this variable is set beforehand."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


class OnnxPredictor(BasePredictor):
    """Runs on the CPU. Several threads may share one."""

    JobError = JobError  # the copy's own class, which a caller has no other way to name

    def __init__(self, folder: Path, runner_type: type[Runner], threads: int | None = None) -> None:
        settings = json.loads((folder / SETTINGS).read_bytes())
        decider_type = MultiLabelDecider if "thresholds" in settings["decider"] else SingleLabelDecider
        self.decider = decider_type(**settings["decider"])
        self.rule = AcceptanceRule(**settings["rule"]) if settings["rule"] else None
        self.text_columns = settings["text_columns"]
        self.modality: str = settings["modality"]
        self.columns: list[str] = settings["columns"]  # of the answers, without those of `top_k`

        runtime = import_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = _ERRORS_ONLY
        self._session = runtime.InferenceSession(folder / GRAPH, options, providers=["CPUExecutionProvider"])
        self._output_names = [output.name for output in self._session.get_outputs()]
        # In int8, a pass's activations share one scale, so that a row's answer would depend on its neighbours.
        self._runner = runner_type(self._run_graph, rows_apart=settings["int8"])
        self._runner.prepare(settings["inputs"], folder)

    def _run(self, items: list[Any]) -> ModelOutputs:
        classes = len(self.decider.classes)
        arrays: Arrays = {"logits": np.empty((len(items), classes), dtype=np.float32)}
        if "boxes" in self.columns:
            arrays["boxes"] = np.empty((len(items), classes, 4), dtype=np.int64)
        if "familiarity" in self.columns:
            arrays["familiarity"] = np.empty(len(items), dtype=np.float32)
        for start in range(0, len(items), ROWS_AT_ONCE):
            for number, row in enumerate(self._runner(items[start : start + ROWS_AT_ONCE]), start):
                for name, array in arrays.items():
                    array[number] = row[name]
        return ModelOutputs(**arrays)

    def _run_graph(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._output_names, self._session.run(self._output_names, inputs), strict=True))
