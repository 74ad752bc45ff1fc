"""Labels as they are written → the names of classes. What one cell means depends on the others in its column."""

import logging
import re
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from decimal import Decimal

from ical_ray.config.job import Data
from ical_ray.data.readers import labels
from ical_ray.data.readers.advice import setting
from ical_ray.data.readers.label_lists import are_printed_lists, is_printed_object, items_of, python_items_of
from ical_ray.data.readers.labels import Label, LeftOut
from ical_ray.errors import JobError, at

WHOLE = "none"  # the `data.label_separator` that takes each cell for one label, whatever it looks like
DOUBTFUL_MARKS = ("NA", "N/A", "n/a", "None", "-1", "?")  # each is a real class somewhere
UNLABELLED_FOLDERS = ("unsup", "unsupervised", "unlabeled", "unlabelled")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
log = logging.getLogger(__name__)


class Meanings:
    """What each distinct label stands for. `places` has each one as it is written, and where it is first seen.

    `declared` are names that are known to be classes, since a file lists them or a model has them.
    """

    def __init__(self, places: Mapping[Label, str], data: Data, in_tables: bool, declared: Container[str]) -> None:
        self.places, self.data, self.declared = places, data, declared
        self.marks = labels.missing_marks(data, declared)
        if not in_tables and data.missing_labels is None:  # someone chose a folder's name
            self.marks = [] if data.has_first_rules else [name for name in UNLABELLED_FOLDERS if name not in declared]
        self.marks_found = [own for own in places if isinstance(own, str) and labels.is_mark(own, self.marks)]

        self.of: dict[Label, Label] = {own: None if own in self.marks_found else own for own in places}
        self._split_lists(in_tables)
        self.multi_label = self._separator is not None or any(isinstance(own, tuple) for own in self.of.values())
        if in_tables and self._are_flags():
            self.of = {written: self._flagged(written, own) for written, own in self.of.items()}
        else:
            self.of = {written: at(places[written], self._named, own) for written, own in self.of.items()}
        if in_tables and not data.has_first_rules and data.similar_labels != "keep" and not data.class_names:
            self._drop_decimal_points()

    @property
    def _separator(self) -> str | None:
        separator = self.data.label_separator
        return None if separator in (None, WHOLE) else {"\\n": "\n", "\\t": "\t"}.get(separator or "", separator)

    def _split_lists(self, in_tables: bool) -> None:
        texts = {written: own for written, own in self.of.items() if isinstance(own, str)}
        are_classes = all(text in self.declared for text in texts.values())
        is_checked = in_tables and self.data.label_separator != WHOLE and not (are_classes or self.data.has_first_rules)
        for written, text in texts.items() if is_checked else ():
            if is_printed_object(text):
                raise JobError(
                    f"{self.places[written]}: {text[:60]!r} is an object, not a label. Give each row the name of its "
                    f"class, or a list of names. If it is one label, set data.label_separator={WHOLE}."
                )
        if self._separator or (is_checked and are_printed_lists(set(texts.values()) - set(DOUBTFUL_MARKS))):
            split = python_items_of if self.data.has_first_rules else items_of
            for written, text in texts.items():
                self.of[written] = tuple(filter(None, map(labels.clean_name, split(text, self._separator))))

    def _are_flags(self) -> bool:
        """Lists of 0 and 1 that are all of one length hold a flag for each class. As numbers, they would repeat."""
        filled = [own for own in self.of.values() if own and not isinstance(own, LeftOut)]
        lists = [own for own in filled if isinstance(own, tuple) and all(map(_is_flag, own))]
        lengths = {len(own) for own in lists}
        if not self.data.has_first_rules and len(lists) == len(filled) and len(lengths) == 1 and lengths != {1}:
            return True
        for written, own in self.of.items():
            if isinstance(own, tuple) and len(set(own)) < len(own) and all(map(_is_flag, own)):
                raise JobError(
                    f"{self.places[written]}: {list(own)!r:.60} looks like a flag for each class, and other rows "
                    "do not. Give each row as many flags, or list only the classes that the row has."
                )
        return False

    def _flagged(self, written: Label, flags: Label) -> Label:
        if not flags or not isinstance(flags, tuple):
            return flags
        names = self.data.class_names or []
        if len(names) != len(flags):
            given = f", and it has {len(names)}" if names else ", in that order"
            raise JobError(
                f"{self.places[written]}: [{', '.join(flags):.60}] looks like a flag for each class. "
                f"Set data.class_names to the names of those {len(flags)} classes{given}."
            )
        return tuple(labels.clean_name(name) for name, flag in zip(names, flags, strict=True) if labels.flag_in(flag))

    def _named(self, label: Label) -> Label:
        if isinstance(label, str):
            return labels.class_named(label, self.data.class_names)
        if not isinstance(label, tuple):
            return label
        items = [item for item in label if not labels.is_mark(item, self.marks)]
        if label and not items:
            return None
        names = (labels.class_named(item, self.data.class_names) for item in items)
        return tuple(dict.fromkeys(filter(None, names)))

    def _drop_decimal_points(self) -> None:
        """pandas writes a column of whole numbers as `0.0` and `1.0` once one cell is empty."""
        names = {name for own in self.of.values() for name in names_in(own)} - set(DOUBTFUL_MARKS)
        if all(re.fullmatch(r"-?\d+\.0+", name) and name not in self.declared for name in names):
            for written, own in self.of.items():
                if isinstance(own, str):
                    self.of[written] = labels.whole_number(own)
                elif isinstance(own, tuple):
                    self.of[written] = tuple(map(labels.whole_number, own))

    def warn_of_doubtful_marks(self, counts: Mapping[str, int]) -> None:
        if self.data.missing_labels is not None or self.data.class_names:
            return
        if doubtful := [name for name in counts if name in DOUBTFUL_MARKS and name not in self.declared]:
            log.warning(
                "%s rows have the label %s, which is taken for a class. If it means no label, set %s",
                f"{sum(counts[name] for name in doubtful):,}",
                " or ".join(map(repr, doubtful)),
                setting("data.missing_labels", [*doubtful, *self.marks_found]),
            )


def names_in(label: Label) -> Sequence[str]:
    if isinstance(label, str):
        return [label]
    return label if isinstance(label, tuple) else []


def _is_flag(item: str) -> bool:
    return labels.whole_number(item).casefold() in ("0", "1", "false", "true")


def class_numbers(names: Sequence[str], classes: Sequence[str], merges: bool) -> list[int]:
    """Each name's place among a model's classes, or −1. A number finds its class however either file spelt it."""
    spelt = labels.spelling_of if merges else str
    by_name = {spelt(name): number for number, name in enumerate(classes)}
    by_value = defaultdict[Decimal, list[int]](list)
    for number, name in enumerate(classes):
        if _NUMBER.fullmatch(name):
            by_value[Decimal(name)].append(number)

    def number_of(name: str) -> int:
        equal = by_value[Decimal(name)] if _NUMBER.fullmatch(name) else []
        is_certain = len(equal) == 1 and classes[equal[0]] not in names  # `1.1` and `1.10` in one file are two
        return by_name.get(spelt(name), equal[0] if is_certain else -1)

    return list(map(number_of, names))


def one_spelling(counts: Mapping[str, int], places: Mapping[str, str], similar: str) -> dict[str, str]:
    """Each label's class, by `data.similar_labels`. Where they are merged, the commonest spelling names it."""
    groups = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        groups[name if similar == "keep" else labels.spelling_of(name)].append(name)
    if similar == "refuse" and (clashes := [group for group in groups.values() if len(group) > 1]):
        usual, rare = clashes[0][:2]
        more = f", as do those of {len(clashes) - 1} more" if len(clashes) > 1 else ""
        raise JobError(
            f"{places[rare]}: the label {rare!r} differs from {usual!r} only in case, spacing or punctuation{more}. "
            "Set data.similar_labels=merge if they are one class, or data.similar_labels=keep if they are two."
        )
    return {name: group[0] for group in groups.values() for name in group}
