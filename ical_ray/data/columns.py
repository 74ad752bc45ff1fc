"""Which column of a table holds what."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NoReturn

from ical_ray.config.job import Data
from ical_ray.data.corpus import Modality
from ical_ray.data.images import SUFFIXES
from ical_ray.data.tables.table import Table, plain_name
from ical_ray.errors import JobError

USUAL_NAMES = {
    "text": ("text", "sentence", "question", "query", "message", "review", "comment", "content", "body", "utterance"),
    "image": ("image", "img", "image_path", "file_name", "filename", "file", "file_path", "filepath", "path"),
    "label": (
        *("label", "class", "category", "intent", "target", "sentiment", "topic"),
        *("labels", "classes", "categories", "intents", "topics", "tags"),
    ),
}
_ROW_NUMBERS = re.compile(r"(.*_)?(id|index|idx)|unnamed:_\d+|_index_level_\d+_|#|")


def header_names(*sections: Data) -> set[str]:
    """The names by which a header is told from a title or a row."""
    named = (getattr(data, f"{role}_column") for data in sections for role in USUAL_NAMES)
    return {plain_name(name) for name in named if name}.union(*USUAL_NAMES.values())


class Columns:
    """A column is found by its key, else by its name in `earlier`, else by a usual name, else as the only one left.

    `earlier` holds the columns of a finished run, or of the job's first table.
    """

    def __init__(self, table: Table, data: Data, earlier: Data) -> None:
        self.table, self.data, self.earlier = table, data, earlier
        self.names: list[str] = table.schema.names

    def modality(self) -> Modality:
        if self.data.image_column or self.data.text_column:
            return "image" if self.data.image_column else "text"
        texts, images = [name for name in self._usual("text") if name not in self._of_images], self._of_images
        if texts and images:
            raise JobError(
                f"{self.table.file} has texts in {texts[0]!r} and images in {images[0]!r}, and a model reads one kind. "
                "Set data.text_column or data.image_column."
            )
        return "image" if images or (not texts and self._usual("image") and len(self._plausible()) < 3) else "text"

    def labelled(self, modality: Modality) -> tuple[str, str]:
        """The column of inputs, and that of labels."""
        source = self._named(modality, taken=self._given("label"))
        label = self._named("label", taken=source)
        if source is not None and source == label:
            raise JobError(f"{source!r} cannot hold both the {modality}s and the labels. Set data.{modality}_column.")
        if source is None or label is None:
            source = source or self._only_other(modality, taken=label)
            label = label or self._only_other("label", taken=source)
            self._check_header(source, label)
        return source, label

    def unlabelled(self, modality: Modality) -> str:
        if (source := self._named(modality, taken=None)) is not None:
            return source
        source = self._only_other(modality, taken=self._named("label", taken=None))
        # With no labels to vouch for the header, it may be a first row.
        if self.table.header_may_be_a_row and not re.fullmatch(r"\w+", source):
            self._refuse_header(source, modality)
        return source

    def _given(self, role: str) -> str | None:
        if (name := getattr(self.data, f"{role}_column")) is None:
            return None
        if (found := self._called(name)) is None:
            raise JobError(f"data.{role}_column: {self.table.file} has no column {name!r}. {self._has()}")
        return found

    def _called(self, name: str | None) -> str | None:
        alike = [own for own in self.names if name is not None and plain_name(own) == plain_name(name)]
        return name if name in self.names else alike[0] if len(alike) == 1 else None

    def _usual(self, role: str) -> list[str]:
        return [name for name in self.names if plain_name(name) in USUAL_NAMES[role]]

    def _named(self, role: str, taken: str | None) -> str | None:
        if (name := self._given(role)) is not None:
            return name
        if (name := self._called(getattr(self.earlier, f"{role}_column"))) is not None:
            return name
        usual = [name for name in (role == "image" and self._of_images) or self._usual(role) if name != taken]
        if len(usual) > 1 or (role == "text" and usual and self._has_a_rival(usual[0], taken)):
            self._refuse(role)
        return usual[0] if usual else None

    def _has_a_rival(self, name: str, taken: str | None) -> bool:
        """A `comment` or a `query` may be a mere note beside the texts, which then have far more words."""
        if plain_name(name) == "text":
            return False
        words = {own: sum(len(c.split()) for c in cells if isinstance(c, str)) for own, cells in self._sample.items()}
        others = set(self._plausible()) - {taken, *self._usual("label")}
        return any(words.get(other, 0) > 2 * words.get(name, 0) for other in others)

    def _plausible(self) -> list[str]:
        return [name for name in self.names if not _ROW_NUMBERS.fullmatch(plain_name(name))]

    def _only_other(self, role: str, taken: str | None) -> str:
        others = [name for name in self._plausible() if name != taken]
        if role != "label":
            others = [name for name in others if name not in self._usual("label")]
        return others[0] if len(others) == 1 else self._refuse(role)

    def _check_header(self, source: str, label: str) -> None:
        """A first row passes for a header if one of its cells happens to be a usual name, as the label `question`."""
        if self.table.header_may_be_a_row and not self.data.label_column:
            for name, role in (source, "text"), (label, "label"):
                if name in (cell.strip() for cell in self._sample.get(name, [])):
                    self._refuse_header(name, role)

    @cached_property
    def _sample(self) -> dict[str, list[Any]]:
        batch = next(self.table.batches(), None)
        return {name: batch.cells(name) for name in self.names} if batch else {}

    @cached_property
    def _of_images(self) -> list[str]:
        return [name for name, cells in self._sample.items() if _are_images(cells[:100])]

    def _has(self) -> str:
        listed = ", ".join(repr(name[:40]) for name in self.names[:20]) + ", …" * (len(self.names) > 20)
        return f"It has {listed}."

    def _refuse(self, role: str) -> NoReturn:
        if role == "label" and self.earlier.label_column and not self._usual("label"):
            raise JobError(
                f"{self.table.file} has no column {self.earlier.label_column!r}. {self._has()} Set data.label_column. "
                "If its rows have no labels, they are for `ical predict`: name only the labelled tables."
            )
        remedy = f"Set data.{role}_column"
        if self.table.header_may_be_a_row:
            remedy += ". If that is a row and there is no header, set data.columns=[text,label]"
            remedy += ". If it is several cells, set data.delimiter" * (len(self.names) == 1)
        raise JobError(f"Cannot tell which column of {self.table.file} holds the {role}s. {self._has()} {remedy}.")

    def _refuse_header(self, name: str, role: str) -> NoReturn:
        raise JobError(
            f"{self.table.file} seems to have no header: {name[:60]!r} looks like a cell of its first row. "
            f"Name the columns, as in data.columns=[text,label]. If it is a header, set data.{role}_column."
        )


def _are_images(cells: Sequence[Any]) -> bool:
    def is_image(cell: Any) -> bool:
        if isinstance(cell, dict):
            return "bytes" in cell
        return isinstance(cell, bytes) or (isinstance(cell, str) and cell.strip().lower().endswith(SUFFIXES))

    filled = [cell for cell in cells if cell]
    return sum(map(is_image, filled)) > len(filled) / 2
