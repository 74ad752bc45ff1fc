"""A model's blueprint → its kind of task."""

from ical_ray.tasks.blueprint import Blueprint
from ical_ray.tasks.multi_label import MultiLabel
from ical_ray.tasks.single_label import SingleLabel

Task = SingleLabel | MultiLabel


def task_of(blueprint: Blueprint) -> Task:
    return MultiLabel(blueprint, blueprint.label_sets) if blueprint.label_sets else SingleLabel(blueprint)
