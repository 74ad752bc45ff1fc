"""Two trained models on the same rows: their paired difference, the verdict, and the classes that gained and lost."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data.readers.classes import class_numbers
from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.paired import verdict
from ical_ray.metrics.resampling import Groups
from ical_ray.runs.records import Against, ClassChange, PairedScores
from ical_ray.runs.scored_rows import ScoredRows, renamed_classes
from ical_ray.tasks.base import Task
from ical_ray.tasks.uncertainty import paired_difference, score_interval


@dataclass(frozen=True)
class Rivals:
    """Both models' outcomes in one numbering, which has either model's classes and those of the rows."""

    task: Task  # our model's, in that numbering
    ours: Outcomes
    theirs: Outcomes
    they_know: np.ndarray  # (K,)
    group_ids: np.ndarray

    @classmethod
    def of(
        cls, scored: ScoredRows, their_task: Task, their_logits: np.ndarray, data: Data, their_data: Data
    ) -> "Rivals":
        """Pair our scored rows with the other model's logits of them.

        `data` says how these rows' labels were read, and `their_data` how those of the other's training rows were.
        """
        our_names = scored.task.config.classes
        their_names = _as_we_name_them(renamed_classes(their_task.config.classes, data), our_names, their_data)
        names, their_numbers = _common_classes(our_names, their_names, data)
        task = scored.task.with_classes(names)
        our_numbers = np.arange(len(scored.task.config.classes))
        labels = task.renumbered(scored.outcomes.labels, our_numbers)
        ours = replace(scored.outcomes, labels=labels).renumbered(our_numbers, len(names))
        theirs = their_task.outcomes(their_logits, labels).renumbered(their_numbers, len(names))
        they_know = np.isin(np.arange(len(names)), their_numbers)
        return cls(task, ours, replace(theirs, map_method=ours.map_method), they_know, scored.group_ids)

    def judge(self, their_run_dir: str) -> Against:
        """Return the verdict on our model. It has yet to get its report."""
        changes = self._class_changes()
        rises = {change["name"]: change["f1"] - change["other_f1"] for change in changes}
        by_size = sorted(changes, key=lambda change: -abs(rises[change["name"]]))
        return Against(
            **self._paired(self.ours, self.theirs, self.group_ids),
            run_dir=their_run_dir,
            metric=self.task.metric.option,
            unknown_label_rows=int(self.task.has_label_among(self.ours.labels, ~self.they_know).sum()),
            shared_classes=self._on_shared_classes(),
            gained=[change for change in by_size if rises[change["name"]] > 0],
            lost=[change for change in by_size if rises[change["name"]] < 0],
            report=None,
        )

    def _paired(self, ours: Outcomes, theirs: Outcomes, group_ids: np.ndarray) -> PairedScores:
        metric = self.task.metric
        groups = Groups(group_ids)
        difference = paired_difference(metric, ours, theirs, groups)
        interval = difference.interval()
        return PairedScores(
            rows=len(ours),
            score=metric(ours),
            score_interval=score_interval(metric, ours, groups),
            other_score=metric(theirs),
            other_score_interval=score_interval(metric, theirs, groups),
            difference=difference.mean,
            interval=list(interval) if interval else None,
            verdict=verdict(interval),
            only_right_here=int((ours.is_right() & ~theirs.is_right()).sum()),
            only_right_there=int((theirs.is_right() & ~ours.is_right()).sum()),
        )

    def _on_shared_classes(self) -> PairedScores | None:
        """Return the scores without the labels that either model lacks, or None if no label is left."""
        is_shared = self.task.is_trained & self.they_know
        if not self.task.has_label_among(self.ours.labels, is_shared).any():
            return None
        ours, rows = self.task.among_classes(self.ours, is_shared)
        theirs, _ = self.task.among_classes(self.theirs, is_shared)
        return self._paired(ours, theirs, self.group_ids[rows])

    def _class_changes(self) -> list[ClassChange]:
        """Return the classes that have a row, with each model's F1."""
        ours = self.ours.class_counts()
        (sizes,) = ours.positives
        (our_f1,) = ours.f1()
        (their_f1,) = self.theirs.class_counts().f1()
        names = self.task.config.classes
        return [
            ClassChange(
                name=names[number], rows=int(sizes[number]), f1=float(our_f1[number]), other_f1=float(their_f1[number])
            )
            for number in np.flatnonzero(sizes)
        ]


def _as_we_name_them(theirs: list[str], ours: list[str], their_data: Data) -> list[str]:
    """Undo the other run's `data.label_map` where it only renamed one of our classes. A merge cannot be undone."""
    parts = defaultdict(list)
    for name, new_name in zip(ours, renamed_classes(ours, their_data), strict=True):
        parts[new_name].append(name)
    return [parts[name][0] if len(parts[name]) == 1 else name for name in theirs]


def _common_classes(ours: list[str], theirs: list[str], data: Data) -> tuple[list[str], np.ndarray]:
    """Return our classes followed by those that only they have, and the place of each of theirs."""
    exact = class_numbers(theirs, ours, merges=False)
    # Labels may have been tidied between the two runs.
    alike = exact if data.similar_labels == "keep" else class_numbers(theirs, ours, merges=True)
    numbers = {name: number for number, name in enumerate(ours)}
    places = []
    for name, *matches in zip(theirs, exact, alike, strict=True):
        found = [match for match in matches if match >= 0]
        places.append(found[0] if found else numbers.setdefault(name, len(numbers)))
    return list(numbers), np.array(places)
