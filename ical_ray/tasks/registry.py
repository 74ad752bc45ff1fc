"""A model's model_config → its kind of task."""

from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.tasks.multi_label import MultiLabel
from ical_ray.tasks.single_label import SingleLabel

Task = SingleLabel | MultiLabel


def task_of(model_config: ModelConfig) -> Task:
    return MultiLabel(model_config, model_config.label_sets) if model_config.label_sets else SingleLabel(model_config)
