"""Finds the columns of a table that hold the inputs and the labels."""

import logging
import re
from dataclasses import dataclass
from typing import NoReturn

from ical_ray.config.job import Data
from ical_ray.data.dataset import Modality
from ical_ray.data.readers import column_guesses as guesses
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.readers.row_columns import row_column_names
from ical_ray.data.readers.sample import Sample
from ical_ray.data.readers.text_columns import advice_to_join, check_hold_no_labels, find_text_columns
from ical_ray.errors import JobError
from ical_ray.io.column_names import normalise_name
from ical_ray.io.tables.table import Table

# By a column's role, which is also the start of its key, as in `data.text_column`.
USUAL_NAMES = {
    "text": ("text", "sentence", "question", "query", "message", "review", "comment", "content", "body", "utterance"),
    "image": ("image", "img", "image_path", "file_name", "filename", "file", "file_path", "filepath", "path"),
    "label": (
        *("label", "class", "category", "intent", "target", "sentiment", "topic"),
        *("labels", "classes", "categories", "intents", "topics", "tags"),
    ),
}
_ID_COLUMN_NAME = re.compile(r"(.*_)?(id|index|idx)|unnamed:_\d+|_index_level_\d+_|#|")
log = logging.getLogger(__name__)


def header_names(*sections: Data) -> set[str]:
    """Return the usual column names and those that these keys give. They tell a header from a title or a row."""
    from_keys = [getattr(data, f"{role}_column") for data in sections for role in USUAL_NAMES]
    from_keys += [name for data in sections for name in data.label_columns or ()]
    from_keys += [name for data in sections for name in data.text_columns or ()]
    from_keys += [name for data in sections for name in row_column_names(data).values()]
    return {normalise_name(name) for name in from_keys if name}.union(*USUAL_NAMES.values())


@dataclass(frozen=True)
class ChosenColumns:
    inputs: list[str]  # one of texts or images, or those that are joined into a text
    label: str | None
    flags: list[str]  # one for each class, in place of `label`

    @property
    def names(self) -> list[str]:
        return [*self.inputs, self.label] if self.label is not None else [*self.inputs, *self.flags]


class ColumnFinder:
    """Finds a column by its key, else by its name in `earlier`, else by a usual name, else as the only one left.

    `earlier` holds the columns of the job's first table, or with `from_run` those of a finished run.
    """

    def __init__(
        self, table: Table, data: Data, earlier: Data, from_run: bool = False, image_root: ImageRoot | None = None
    ) -> None:
        self.table = table
        self.data = data
        self.earlier = earlier
        self.from_run = from_run
        self.image_root = image_root
        self.sample = Sample(table)
        self.names = self.sample.names
        # Ids, groups and times are never guessed to be texts or labels. An image's file name may well be its id.
        row_columns = row_column_names(earlier) | row_column_names(data)
        self._reserved = {self.sample.find(name) for name in row_columns.values()}

    def infer_modality(self) -> Modality:
        """Return whether the table holds texts or images."""
        if self.data.text_column or self.data.text_columns:
            return "text"
        if self.data.image_column or self.image_root:
            return "image"
        images = self._image_columns()
        texts = [name for name in self._usual_columns("text") if name not in images]
        if texts and images:
            raise JobError(
                f"{self.table.file} has texts in {texts[0]!r} and images in {images[0]!r}, and a model reads one kind. "
                "Set data.text_column or data.image_column."
            )
        if images:
            return "image"
        # A column named `file` beside just one other leaves no column for texts.
        if not texts and self._usual_columns("image") and len(self._non_id_columns()) < 3:
            return "image"
        return "text"

    def find_labelled(self, modality: Modality, among_classes: bool = False) -> ChosenColumns:
        """Return the columns of the inputs and of the labels.

        With `among_classes`, the table is one of several whose file names could be the labels.
        """
        flags = self._flag_columns()
        given_label = self._given_by_key("label")
        label_is_known = flags or given_label or self.sample.find(self.earlier.label_column)
        checks_labels = not label_is_known and not self.data.has_first_rules
        if checks_labels:
            guesses.check_are_no_flags(self.sample, self._non_id_columns(), self._usual_columns("label"))

        joined = self._joined_columns(modality)
        source = None if joined else self._find_by_name(modality, taken=[given_label, *flags])
        label = None if flags else self._find_by_name("label", taken=[source, *joined])
        if source is not None and source == label:
            raise JobError(f"{source!r} cannot hold both the {modality}s and the labels. Set data.{modality}_column.")
        check_hold_no_labels(joined, flags or ([label] if label else []), self._usual_columns("label"))
        is_guessed = not joined and (source is None or label is None)
        if source is None and not joined:
            source = self._only_remaining(modality, taken=[label, *flags])
            if modality == "text" and not self.data.has_first_rules:
                guesses.check_are_texts(self.sample, source)
        inputs = joined if source is None else [source]
        if flags:
            return ChosenColumns(inputs, None, flags)

        label = label or self._only_remaining_label(inputs, among_classes)
        if is_guessed:
            self._check_header(inputs[0], label)
        if checks_labels:
            guesses.check_are_no_scores(self.sample, label)
        return ChosenColumns(inputs, label, [])

    def find_inputs(self, modality: Modality) -> list[str]:
        """Return the columns of the inputs, in a table that need not have labels."""
        return self._joined_columns(modality) or [self._find_one_input(modality)]

    def _joined_columns(self, modality: Modality) -> list[str]:
        return find_text_columns(self.sample, self.data, self.earlier) if modality == "text" else []

    def _find_one_input(self, modality: Modality) -> str:
        if len(self.names) == 1 and not self._given_by_key(modality):
            return self.names[0]
        source = self._find_by_name(modality, taken=[])
        if source is not None:
            return source
        label = self._find_by_name("label", taken=[])
        source = self._only_remaining(modality, taken=[label])
        # With no labels to vouch for the header, it may be a first row.
        if self.table.header_may_be_a_row and not re.fullmatch(r"\w+", source):
            self._refuse_header(source, modality)
        return source

    def other_text_columns(self, taken: list[str]) -> list[str]:
        return [name for name in self._non_id_columns() if name not in taken and self.sample.holds_sentences(name)]

    def _given_by_key(self, role: str) -> str | None:
        name = getattr(self.data, f"{role}_column")
        return self._require(name, f"data.{role}_column") if name else name

    def _require(self, name: str, key: str) -> str:
        found = self.sample.find(name)
        if found is None:
            raise JobError(f"{key}: {self.table.file} has no column {name!r}. {self.sample.listing}")
        return found

    def _flag_columns(self) -> list[str]:
        """Return the job's `label_columns`, or else the earlier ones if this table has any of them."""
        if self.data.label_columns:
            return [self._require(name, "data.label_columns") for name in self.data.label_columns]
        earlier = self.earlier.label_columns or []
        if self.data.label_column or not any(self.sample.find(name) for name in earlier):
            return []
        return [self._require(name, "data.label_columns") for name in earlier]

    def _usual_columns(self, role: str) -> list[str]:
        names = [name for name in self.names if normalise_name(name) in USUAL_NAMES[role]]
        if role != "image":
            names = [name for name in names if name not in self._reserved]
        if role != "text":
            return names
        return [name for name in names if not self.sample.holds_objects(name)]

    def _image_columns(self) -> list[str]:
        """Return the columns of images' bytes or paths, or else the likeliest one of names in `image_root`."""
        found = [name for name in self.names if self.sample.holds_images(name)]
        if found or not self.image_root:
            return found
        return self.columns_naming_images(self.image_root)[:1]

    def columns_naming_images(self, root: ImageRoot) -> list[str]:
        """Return the columns whose cells are the names or ids of images in `root`, the likeliest first."""
        match_shares = {}
        for name in self.names:
            texts = self.sample.texts(name)[:200]
            distinct = set(texts)
            if len(distinct) > len(texts) / 10:  # labels repeat, and may be numbers too
                match_shares[name] = sum(bool(root.matches(text)) for text in distinct) / len(distinct)

        def rank(name: str) -> tuple[bool, bool, float]:
            is_named_for_files = guesses.FILE_COLUMN_NAME.fullmatch(normalise_name(name))
            return not is_named_for_files, name == "", -match_shares[name]

        label_columns = self._usual_columns("label")
        found = [name for name, share in match_shares.items() if share > 0.5 and name not in label_columns]
        return sorted(found, key=rank)

    def _find_by_name(self, role: str, taken: list[str | None]) -> str | None:
        """Return the column that the role's key, an earlier table or a usual name points to, if any does."""
        name = self._given_by_key(role)
        if name is not None:
            return name
        earlier = getattr(self.earlier, f"{role}_column")
        name = self.sample.find(earlier)
        if name is not None:
            return name
        if earlier and role != "label" and self.from_run:
            self._refuse_another_column(earlier, role)

        candidates = self._image_columns() if role == "image" else []
        candidates = [name for name in candidates or self._usual_columns(role) if name not in taken]
        if not candidates:
            return None
        if len(candidates) > 1 or (role == "text" and self._has_wordier_column(candidates[0], taken)):
            self._refuse(role)
        return candidates[0]

    def _refuse_another_column(self, trained_on: str, role: str) -> NoReturn:
        """Refuse to guess for a trained model: another column than it learnt from loses accuracy, unnoticed."""
        header_advice = ""
        if self._may_lack_a_header():
            header_advice = " If that is a row and there is no header, set data.columns."
        raise JobError(
            f"{self.table.file} has no column {trained_on!r}, which the model was trained on. {self.sample.listing} "
            f"Set data.{role}_column to the one that holds such {role}s.{header_advice}"
        )

    def _has_wordier_column(self, name: str, taken: list[str | None]) -> bool:
        """Return whether another column has far more words, so that this `comment` or `query` may be a mere note."""
        if normalise_name(name) == "text":
            return False
        others = set(self._non_id_columns()) - {*taken, *self._usual_columns("label")}
        return any(self.sample.count_words(other) > 2 * self.sample.count_words(name) for other in others)

    def _non_id_columns(self) -> list[str]:
        names = [name for name in self.names if name not in self._reserved]
        return [name for name in names if not _ID_COLUMN_NAME.fullmatch(normalise_name(name))]

    def _only_remaining(self, role: str, taken: list[str | None]) -> str:
        """Return the one column that is left for this role, and refuse if there is not exactly one."""
        remaining = [name for name in self._non_id_columns() if name not in taken]
        if len(remaining) > 1:
            remaining = [name for name in remaining if not self.sample.holds_splits(name)]
        if role != "label":
            remaining = [name for name in remaining if name not in self._usual_columns("label")]
        if len(remaining) != 1 or (role != "image" and self.sample.holds_objects(remaining[0])):
            self._refuse(role)
        return remaining[0]

    def _only_remaining_label(self, inputs: list[str], among_classes: bool) -> str:
        """Return the one column that is left for the labels, where nothing else could be meant."""
        name = self._only_remaining("label", taken=[*inputs])
        if not self.data.has_first_rules:
            if self.earlier.label_column:
                self._refuse("label")
            guesses.check_only_column_left(self.sample, name, among_classes)
        return name

    def _check_header(self, source: str, label: str) -> None:
        """Refuse a header whose names come again as cells.

        A first row is mistaken for a header if one of its cells happens to be a usual name, as the label `question`.
        """
        if not self.table.header_may_be_a_row or self.data.label_column:
            return
        if source in self.sample.cells(source):
            self._refuse_header(source, "text")
        if label in self.sample.cells(label):
            self._refuse_header(label, "label")

    def _may_lack_a_header(self) -> bool:
        return self.table.header_may_be_a_row and header_names(self.data).isdisjoint(map(normalise_name, self.names))

    def _refuse(self, role: str) -> NoReturn:
        """Raise the most helpful error for a column that cannot be found."""
        file = self.table.file
        listing = self.sample.listing
        if role == "label" and self.earlier.label_column and not self._usual_columns("label"):
            raise JobError(
                f"{file} has no column {self.earlier.label_column!r}. {listing} Set data.label_column. "
                "If its rows have no labels, they are for `ical predict`: name only the labelled tables."
            )
        if {"data", "annotations"} <= set(self.names) and self.sample.holds_objects("annotations"):
            raise JobError(
                f"{file} is Label Studio's full JSON export. Export JSON-MIN or CSV instead, or set data.text_column "
                f"and data.label_column to dotted names. {listing}"
            )
        if role == "image" and self.image_root:
            raise JobError(
                f"No column of {file} names the images in {self.image_root.folder}. {listing} "
                "Check data.image_root, or set data.image_column."
            )
        remedy = f"Set data.{role}_column"
        text_columns = self.other_text_columns(taken=self._usual_columns("label"))
        if role == "text" and len(text_columns) > 1:
            remedy += f". To read several as one text, {advice_to_join(text_columns, self.data)}"
        id_columns = [name for name in self.names if name and _ID_COLUMN_NAME.fullmatch(normalise_name(name))]
        if role != "label" and id_columns and not self.other_text_columns(taken=[]):
            remedy += f". If {id_columns[0]!r} names images, set data.image_root to their folder"
        if self._may_lack_a_header():
            remedy += ". If that is a row and there is no header, set data.columns=[text,label]"
        if self.table.header_may_be_a_row and len(self.names) == 1:
            remedy += ". If it is several cells, set data.delimiter"
        raise JobError(f"Cannot tell which column of {file} holds the {role}s. {listing} {remedy}.")

    def _refuse_header(self, name: str, role: str) -> NoReturn:
        raise JobError(
            f"{self.table.file} seems to have no header: {name[:60]!r} looks like a cell of its first row. "
            f"Name the columns, as in data.columns=[text,label]. If it is a header, set data.{role}_column."
        )
