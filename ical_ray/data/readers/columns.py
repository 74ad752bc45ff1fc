"""Which column of a table holds what."""

import logging
import re
from dataclasses import dataclass
from typing import NoReturn

from ical_ray.config.job import Data
from ical_ray.data.dataset import Modality
from ical_ray.data.readers import column_guesses as guesses
from ical_ray.data.readers.image_root import ImageRoot
from ical_ray.data.readers.sample import Sample
from ical_ray.errors import JobError
from ical_ray.io.tables.table import Table, normalise_name

USUAL_NAMES = {
    "text": ("text", "sentence", "question", "query", "message", "review", "comment", "content", "body", "utterance"),
    "image": ("image", "img", "image_path", "file_name", "filename", "file", "file_path", "filepath", "path"),
    "label": (
        *("label", "class", "category", "intent", "target", "sentiment", "topic"),
        *("labels", "classes", "categories", "intents", "topics", "tags"),
    ),
}
_ROW_NUMBERS = re.compile(r"(.*_)?(id|index|idx)|unnamed:_\d+|_index_level_\d+_|#|")
log = logging.getLogger(__name__)


def header_names(*sections: Data) -> set[str]:
    """The names by which a header is told from a title or a row."""
    named = [getattr(data, f"{role}_column") for data in sections for role in USUAL_NAMES]
    flags = [name for data in sections for name in data.label_columns or ()]
    return {normalise_name(name) for name in [*named, *flags] if name}.union(*USUAL_NAMES.values())


@dataclass(frozen=True)
class Chosen:
    source: str  # of the inputs
    label: str | None
    flags: list[str]  # in place of `label`

    @property
    def names(self) -> list[str]:
        return [self.source, self.label] if self.label is not None else [self.source, *self.flags]


class Columns:
    """A column is found by its key, else by its name in `earlier`, else by a usual name, else as the only one left.

    `earlier` holds the columns of the job's first table, or with `of_a_run` those of a finished run.
    """

    def __init__(
        self, table: Table, data: Data, earlier: Data, of_a_run: bool = False, image_root: ImageRoot | None = None
    ) -> None:
        self.table, self.data, self.earlier, self.of_a_run, self.image_root = table, data, earlier, of_a_run, image_root
        self.sample = Sample(table)
        self.names = self.sample.names

    def modality(self) -> Modality:
        if self.data.text_column or self.data.image_column or self.image_root:
            return "text" if self.data.text_column else "image"
        images = self._of_images()
        texts = [name for name in self._usual("text") if name not in images]
        if texts and images:
            raise JobError(
                f"{self.table.file} has texts in {texts[0]!r} and images in {images[0]!r}, and a model reads one kind. "
                "Set data.text_column or data.image_column."
            )
        return "image" if images or (not texts and self._usual("image") and len(self._plausible()) < 3) else "text"

    def labelled(self, modality: Modality, among_classes: bool = False) -> Chosen:
        """With `among_classes`, the table is one of several whose names could be the labels."""
        flags, given = self._flags(), self._given("label")
        is_settled = flags or given or self.sample.find(self.earlier.label_column)
        checks_labels = not is_settled and not self.data.has_first_rules
        if checks_labels:
            guesses.check_are_no_flags(self.sample, self._plausible(), self._usual("label"))
        source = self._named(modality, taken=[given, *flags])
        label = None if flags else self._named("label", taken=[source])
        if source is not None and source == label:
            raise JobError(f"{source!r} cannot hold both the {modality}s and the labels. Set data.{modality}_column.")
        is_guessed = source is None or label is None
        if source is None:
            source = self._only_other(modality, taken=[label, *flags])
            if modality == "text" and not self.data.has_first_rules:
                guesses.check_are_texts(self.sample, source)
        if flags:
            return Chosen(source, None, flags)
        label = label or self._only_label(source, among_classes)
        if is_guessed:
            self._check_header(source, label)
        if checks_labels:
            guesses.check_are_no_scores(self.sample, label)
        return Chosen(source, label, [])

    def unlabelled(self, modality: Modality) -> str:
        if len(self.names) == 1 and not self._given(modality):
            return self.names[0]
        if (source := self._named(modality, taken=[])) is not None:
            return source
        source = self._only_other(modality, taken=[self._named("label", taken=[])])
        # With no labels to vouch for the header, it may be a first row.
        if self.table.header_may_be_a_row and not re.fullmatch(r"\w+", source):
            self._refuse_header(source, modality)
        return source

    def other_texts(self, taken: list[str]) -> list[str]:
        return [name for name in self._plausible() if name not in taken and self.sample.holds_sentences(name)]

    def _given(self, role: str) -> str | None:
        name = getattr(self.data, f"{role}_column")
        return name and self._required(name, f"data.{role}_column")

    def _required(self, name: str, key: str) -> str:
        if (found := self.sample.find(name)) is None:
            raise JobError(f"{key}: {self.table.file} has no column {name!r}. {self.sample.listing}")
        return found

    def _flags(self) -> list[str]:
        if self.data.label_columns:
            return [self._required(name, "data.label_columns") for name in self.data.label_columns]
        earlier = [] if self.data.label_column else self.earlier.label_columns or []
        if not any(map(self.sample.find, earlier)):
            return []
        return [self._required(name, "data.label_columns") for name in earlier]

    def _usual(self, role: str) -> list[str]:
        names = [name for name in self.names if normalise_name(name) in USUAL_NAMES[role]]
        if role != "text":
            return names
        return [name for name in names if not self.sample.holds_objects(name)]

    def _of_images(self) -> list[str]:
        named = [name for name in self.names if self.sample.holds_images(name)]
        return named or (self.naming_images(self.image_root)[:1] if self.image_root else [])

    def naming_images(self, root: ImageRoot) -> list[str]:
        """The columns whose cells are the names or ids of images there, the likeliest first."""
        shares = {}
        for name in self.names:
            texts = set(self.sample.texts(name)[:200])
            if len(texts) > len(self.sample.texts(name)[:200]) / 10:  # labels repeat, and may be numbers too
                shares[name] = sum(bool(root.matches(text)) for text in texts) / len(texts)
        found = [name for name, share in shares.items() if share > 0.5 and name not in self._usual("label")]
        return sorted(
            found, key=lambda name: (not guesses.NAME_OF_FILES.fullmatch(normalise_name(name)), not name, -shares[name])
        )

    def _named(self, role: str, taken: list[str | None]) -> str | None:
        if (name := self._given(role)) is not None:
            return name
        earlier = getattr(self.earlier, f"{role}_column")
        if (name := self.sample.find(earlier)) is not None:
            return name
        if earlier and role != "label" and self.of_a_run:
            self._refuse_another_column(earlier, role)
        usual = [name for name in (role == "image" and self._of_images()) or self._usual(role) if name not in taken]
        if len(usual) > 1 or (role == "text" and usual and self._has_a_rival(usual[0], taken)):
            self._refuse(role)
        return usual[0] if usual else None

    def _refuse_another_column(self, trained_on: str, role: str) -> NoReturn:
        """A model that is given another column than it learnt from loses accuracy, and nothing shows it."""
        headless = " If that is a row and there is no header, set data.columns." if self._may_lack_a_header() else ""
        raise JobError(
            f"{self.table.file} has no column {trained_on!r}, which the model was trained on. {self.sample.listing} "
            f"Set data.{role}_column to the one that holds such {role}s.{headless}"
        )

    def _has_a_rival(self, name: str, taken: list[str | None]) -> bool:
        """A `comment` or a `query` may be a mere note beside the texts, which then have far more words."""
        if normalise_name(name) == "text":
            return False
        others = set(self._plausible()) - {*taken, *self._usual("label")}
        return any(self.sample.words(other) > 2 * self.sample.words(name) for other in others)

    def _plausible(self) -> list[str]:
        return [name for name in self.names if not _ROW_NUMBERS.fullmatch(normalise_name(name))]

    def _only_other(self, role: str, taken: list[str | None]) -> str:
        others = [name for name in self._plausible() if name not in taken]
        if len(others) > 1:
            others = [name for name in others if not self.sample.holds_splits(name)]
        if role != "label":
            others = [name for name in others if name not in self._usual("label")]
        if len(others) != 1 or (role != "image" and self.sample.holds_objects(others[0])):
            self._refuse(role)
        return others[0]

    def _only_label(self, source: str, among_classes: bool) -> str:
        """The one column that is left, where nothing else could be meant."""
        name = self._only_other("label", taken=[source])
        if not self.data.has_first_rules:
            if self.earlier.label_column:
                self._refuse("label")
            guesses.check_only_column_left(self.sample, name, among_classes)
        return name

    def _check_header(self, source: str, label: str) -> None:
        """A first row passes for a header if one of its cells happens to be a usual name, as the label `question`."""
        if self.table.header_may_be_a_row and not self.data.label_column:
            for name, role in (source, "text"), (label, "label"):
                if name in self.sample.cells(name):
                    self._refuse_header(name, role)

    def _may_lack_a_header(self) -> bool:
        return self.table.header_may_be_a_row and not header_names(self.data) & set(map(normalise_name, self.names))

    def _refuse(self, role: str) -> NoReturn:
        file, listing = self.table.file, self.sample.listing
        if role == "label" and self.earlier.label_column and not self._usual("label"):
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
        ids = [name for name in self.names if name and _ROW_NUMBERS.fullmatch(normalise_name(name))]
        if role != "label" and ids and not self.other_texts(taken=[]):
            remedy += f". If {ids[0]!r} names images, set data.image_root to their folder"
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
