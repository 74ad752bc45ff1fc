"""Chooses the task, from a dataset or from a stored model."""

from ical_ray.data.dataset import Dataset
from ical_ray.tasks.base import Task
from ical_ray.tasks.config import TaskConfig, TaskName
from ical_ray.tasks.multi_label import MultiLabel
from ical_ray.tasks.single_label import SingleLabel

TASKS: dict[TaskName, type[Task]] = {"single-label": SingleLabel, "multi-label": MultiLabel}


def task_type_of(dataset: Dataset) -> type[Task]:
    return MultiLabel if dataset.multi_label else SingleLabel


def task_of(config: TaskConfig) -> Task:
    return TASKS[config.task](config)
