"""Turns raw labels into the names of classes. What one cell means depends on the others in its column."""

import logging
import re
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from decimal import Decimal

from ical_ray.config.job import Data
from ical_ray.data.readers import labels
from ical_ray.data.readers.advice import format_setting
from ical_ray.data.readers.label_lists import are_printed_lists, is_printed_object, split_list, split_python_list
from ical_ray.data.readers.labels import Label, LeftOut
from ical_ray.errors import JobError, at

NO_SEPARATOR = "none"  # the `data.label_separator` that takes each cell for one label, whatever it looks like
DOUBTFUL_MARKS = ("NA", "N/A", "n/a", "None", "-1", "?")  # each is a real class somewhere
UNLABELLED_FOLDERS = ("unsup", "unsupervised", "unlabeled", "unlabelled")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")  # with leading zeros, as in `007`, it is a code
_ESCAPED_SEPARATORS = {"\\n": "\n", "\\t": "\t"}
log = logging.getLogger(__name__)


class LabelResolver:
    """Works out what each distinct raw label stands for, and keeps the answers in `resolved`.

    `places` maps each raw label to where it is first seen. `declared` are names that are known to be classes, since a
    file lists them or a model has them.
    """

    def __init__(self, places: Mapping[Label, str], data: Data, in_tables: bool, declared: Container[str]) -> None:
        self.places = places
        self.data = data
        self.declared = declared
        self.marks = self._missing_marks(in_tables)
        self.marks_found = [raw for raw in places if isinstance(raw, str) and labels.is_missing(raw, self.marks)]

        self.resolved: dict[Label, Label] = {raw: None if raw in self.marks_found else raw for raw in places}
        self._split_lists(in_tables)
        has_lists = any(isinstance(label, tuple) for label in self.resolved.values())
        self.multi_label = self._separator is not None or has_lists
        if in_tables and self._are_multi_hot():
            self.resolved = {raw: self._decode_multi_hot(raw, label) for raw, label in self.resolved.items()}
        else:
            self.resolved = {raw: at(places[raw], self._resolve_names, label) for raw, label in self.resolved.items()}
        if in_tables and not data.has_first_rules and data.similar_labels != "keep" and not data.class_names:
            self._drop_decimal_points()

    def _missing_marks(self, in_tables: bool) -> Sequence[str]:
        if in_tables or self.data.missing_labels is not None:
            return labels.missing_marks(self.data, self.declared)
        if self.data.has_first_rules:
            return []
        # Someone chose each folder's name, so `NULL` there is no program's mark for an empty cell.
        return [name for name in UNLABELLED_FOLDERS if name not in self.declared]

    @property
    def _separator(self) -> str | None:
        separator = self.data.label_separator
        if separator is None or separator == NO_SEPARATOR:
            return None
        return _ESCAPED_SEPARATORS.get(separator, separator)

    def _split_lists(self, in_tables: bool) -> None:
        """Replace each text by a tuple of names, if the job gives a separator or the texts are printed lists."""
        texts = {raw: label for raw, label in self.resolved.items() if isinstance(label, str)}
        are_declared = all(text in self.declared for text in texts.values())
        takes_cells_whole = self.data.label_separator == NO_SEPARATOR or are_declared or self.data.has_first_rules
        detects_lists = in_tables and not takes_cells_whole
        if detects_lists:
            for raw, text in texts.items():
                if is_printed_object(text):
                    raise JobError(
                        f"{self.places[raw]}: {text[:60]!r} is an object, not a label. Give each row the name of its "
                        f"class, or a list of names. If it is one label, set data.label_separator={NO_SEPARATOR}."
                    )
        if self._separator or (detects_lists and are_printed_lists(set(texts.values()) - set(DOUBTFUL_MARKS))):
            split = split_python_list if self.data.has_first_rules else split_list
            for raw, text in texts.items():
                names = (labels.clean_name(item) for item in split(text, self._separator))
                self.resolved[raw] = tuple(name for name in names if name)

    def _are_multi_hot(self) -> bool:
        """Return whether the labels are lists of 0 and 1, all of one length, and so hold a flag for each class."""
        filled = [label for label in self.resolved.values() if label and not isinstance(label, LeftOut)]
        flag_lists = [label for label in filled if isinstance(label, tuple) and all(map(_is_flag, label))]
        lengths = {len(flags) for flags in flag_lists}
        if not self.data.has_first_rules and len(flag_lists) == len(filled) and len(lengths) == 1 and lengths != {1}:
            return True
        for raw, label in self.resolved.items():
            # A list of class numbers would not repeat one.
            if isinstance(label, tuple) and len(set(label)) < len(label) and all(map(_is_flag, label)):
                raise JobError(
                    f"{self.places[raw]}: {list(label)!r:.60} looks like a flag for each class, and other rows "
                    "do not. Give each row as many flags, or list only the classes that the row has."
                )
        return False

    def _decode_multi_hot(self, raw: Label, flags: Label) -> Label:
        """Return the names in `data.class_names` whose flags are set."""
        if not flags or not isinstance(flags, tuple):
            return flags
        names = self.data.class_names or []
        if len(names) != len(flags):
            detail = f", and it has {len(names)}" if names else ", in that order"
            raise JobError(
                f"{self.places[raw]}: [{', '.join(flags):.60}] looks like a flag for each class. "
                f"Set data.class_names to the names of those {len(flags)} classes{detail}."
            )
        present = [name for name, flag in zip(names, flags, strict=True) if labels.parse_flag(flag)]
        return tuple(labels.clean_name(name) for name in present)

    def _resolve_names(self, label: Label) -> Label:
        """Replace class numbers by `data.class_names`, and drop a list's repeats and marks for no label."""
        if isinstance(label, str):
            return self._resolve_name(label)
        if not isinstance(label, tuple):
            return label
        items = [item for item in label if not labels.is_missing(item, self.marks)]
        if label and not items:
            return None
        names = (self._resolve_name(item) for item in items)
        return tuple(dict.fromkeys(name for name in names if name))

    def _resolve_name(self, name: str) -> str | None:
        """Return the class that a number stands for. A new name of `data.label_map` need not be among the classes."""
        is_new_name = name in (self.data.label_map or {}).values() and not _NUMBER.fullmatch(name)
        return name if is_new_name else labels.resolve_class(name, self.data.class_names)

    def _drop_decimal_points(self) -> None:
        """Turn `0.0` and `1.0` into `0` and `1`: pandas writes whole numbers so once one cell is empty."""
        names = {name for label in self.resolved.values() for name in label_names(label)} - set(DOUBTFUL_MARKS)
        if not all(re.fullmatch(r"-?\d+\.0+", name) and name not in self.declared for name in names):
            return
        for raw, label in self.resolved.items():
            if isinstance(label, str):
                self.resolved[raw] = labels.strip_decimal_zeros(label)
            elif isinstance(label, tuple):
                self.resolved[raw] = tuple(labels.strip_decimal_zeros(name) for name in label)

    def warn_of_doubtful_marks(self, counts: Mapping[str, int]) -> None:
        """Warn of classes such as `NA` that may mean no label. `counts` holds each class's number of rows."""
        if self.data.missing_labels is not None or self.data.class_names:
            return
        doubtful = [name for name in counts if name in DOUBTFUL_MARKS and name not in self.declared]
        if doubtful:
            log.warning(
                "%s rows have the label %s, which is taken for a class. If it means no label, set %s",
                f"{sum(counts[name] for name in doubtful):,}",
                " or ".join(map(repr, doubtful)),
                format_setting("data.missing_labels", [*doubtful, *self.marks_found]),
            )


def label_names(label: Label) -> Sequence[str]:
    """Return the names that a label holds: one, several or none."""
    if isinstance(label, str):
        return [label]
    return label if isinstance(label, tuple) else []


def _is_flag(item: str) -> bool:
    return labels.strip_decimal_zeros(item).casefold() in ("0", "1", "false", "true")


def class_numbers(names: Sequence[str], classes: Sequence[str], merges: bool) -> list[int]:
    """Return each name's index among a model's classes, or −1.

    A number finds its class however either file spelt it. With `merges`, so does a name that differs only in spelling.
    """
    normalise = labels.normalise_spelling if merges else str
    index_by_name = {normalise(name): index for index, name in enumerate(classes)}
    indices_by_value = defaultdict[Decimal, list[int]](list)
    for index, name in enumerate(classes):
        if _NUMBER.fullmatch(name):
            indices_by_value[Decimal(name)].append(index)

    def find_index(name: str) -> int:
        if normalise(name) in index_by_name:
            return index_by_name[normalise(name)]
        equal = indices_by_value[Decimal(name)] if _NUMBER.fullmatch(name) else []
        is_certain = len(equal) == 1 and classes[equal[0]] not in names  # `1.1` and `1.10` in one file are two
        return equal[0] if is_certain else -1

    return [find_index(name) for name in names]


def merge_spellings(counts: Mapping[str, int], places: Mapping[str, str], similar: str) -> dict[str, str]:
    """Map each label to its class, as `data.similar_labels` says. The commonest spelling names a merged class."""
    groups = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        key = name if similar == "keep" else labels.normalise_spelling(name)
        groups[key].append(name)
    clashes = [group for group in groups.values() if len(group) > 1]
    if similar == "refuse" and clashes:
        usual, rare = clashes[0][:2]
        more = f", as do those of {len(clashes) - 1} more" if len(clashes) > 1 else ""
        raise JobError(
            f"{places[rare]}: the label {rare!r} differs from {usual!r} only in case, spacing or punctuation{more}. "
            "Set data.similar_labels=merge if they are one class, or data.similar_labels=keep if they are two."
        )
    return {name: group[0] for group in groups.values() for name in group}
