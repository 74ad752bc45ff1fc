"""What every section of a run's report starts from."""

from dataclasses import dataclass

import numpy as np

from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.runs.folder import Run
from ical_ray.runs.records import RunResult
from ical_ray.runs.summary import full_result
from ical_ray.tasks.base import Task
from ical_ray.tasks.registry import task_of


@dataclass(frozen=True)
class ScoredRun:
    """A finished run with the predictions of its test rows, read once. A place counts those rows."""

    run: Run
    result: RunResult
    config: ModelConfig
    task: Task
    logits: np.ndarray
    labels: np.ndarray

    @classmethod
    def read(cls, run: Run) -> "ScoredRun":
        config = run.model_config()
        return cls(run, full_result(run), config, task_of(config), *run.predictions("test"))
