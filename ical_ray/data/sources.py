"""Reads the dataset that a job's `data.*` keys describe."""

from collections.abc import Callable, Sequence

from ical_ray.config.job import Data, Scaling
from ical_ray.data.builtin.digits import read_digits
from ical_ray.data.builtin.image_sets import IMAGE_SETS, read_image_set
from ical_ray.data.builtin.sentence_sets import SETS, read_sentence_set
from ical_ray.data.dataset import Dataset, Modality
from ical_ray.data.label_map import with_renamed_classes
from ical_ray.data.readers.gathering import Gatherer
from ical_ray.data.readers.layouts import holds_annotations
from ical_ray.data.readers.text_columns import check_text_columns_stand_alone
from ical_ray.data.readers.user_data import UserDataReader
from ical_ray.data.readers.voc import read_voc2007, read_voc_folders
from ical_ray.errors import JobError, suggestion
from ical_ray.io.frames import locate_data, names_a_frame
from ical_ray.io.paths import locate

# The built-in datasets that are small enough to hold in memory. A reader gets `data.name` and `data.path`.
_IN_MEMORY_READERS: dict[str, Callable[[str, str | None], Dataset]] = {
    "digits": read_digits,
    **dict.fromkeys(SETS, read_sentence_set),
    **dict.fromkeys(IMAGE_SETS, read_image_set),
}
BUILT_IN = (*_IN_MEMORY_READERS, "voc2007")


def read_dataset(
    data: Data,
    modality: Modality | None = None,
    trained_on: Data | None = None,
    scaling: Scaling | None = None,
    classes: Sequence[str] = (),
) -> Dataset:
    """Read a built-in dataset, or the user's files.

    `modality`, `trained_on` and `classes` are a finished run's, when the rows are read to score it.
    """
    gatherer = Gatherer((scaling or Scaling()).most_bytes)
    for_scoring = trained_on is not None
    if trained_on and not data.label_map:
        data = data.model_copy(update={"label_map": trained_on.label_map})
    if data.name is not None:
        return with_renamed_classes(_read_built_in(data.name, data, gatherer), data, for_scoring)
    if data.path is None:
        raise JobError(f"No data. Set data.path to your table or folder, or data.name to one of {', '.join(BUILT_IN)}.")
    if data.text_column and data.image_column:
        raise JobError("A model reads texts or images. Set only one of data.text_column and data.image_column.")
    if data.text_column and data.image_root:
        raise JobError("A model reads texts or images. Set only one of data.text_column and data.image_root.")
    check_text_columns_stand_alone(data, modality)
    if data.label_column and data.label_columns:
        raise JobError("Set data.label_column for one column of labels, or data.label_columns for flags, not both.")
    given = {"train": data.path, "val": data.val_path, "test": data.test_path}
    paths = {split: path for split, path in given.items() if path}
    if holds_annotations(locate_data(data.path).files() or {}):
        if any(map(names_a_frame, paths.values())):
            raise JobError(f"{data.path} is a VOC-style folder, so data.val_path and data.test_path cannot be tables.")
        _refuse_other_keys({"path", "val_path", "test_path", "skip_bad_images"}, data, "a VOC-style folder")
        return with_renamed_classes(read_voc_folders(paths, gatherer, data.skip_bad_images), data, for_scoring)
    reader = UserDataReader(data, modality, trained_on or Data(), classes, gatherer)
    return reader.read(paths)


def _read_built_in(name: str, data: Data, gatherer: Gatherer) -> Dataset:
    if name not in BUILT_IN:
        raise JobError(
            f"data.name: no built-in set is called {name}. {suggestion(name, BUILT_IN)} "
            "Your own file goes in data.path."
        )
    _refuse_other_keys({"name", "path"}, data, f"data.name={name}")
    if data.path and names_a_frame(data.path):
        raise JobError(f"data.name={name} is read from its own files, and data.path is a table. Leave data.name out.")
    if name == "voc2007":
        return read_voc2007(data.path, gatherer)
    read = _IN_MEMORY_READERS[name]
    if not data.path:
        return read(name, None)
    with locate(data.path).on_disk() as path:
        return read(name, str(path))


def _refuse_other_keys(allowed: set[str], data: Data, source: str) -> None:
    """Raise `JobError` if the job sets a `data.*` key that this source would ignore."""
    others = data.model_dump(exclude_defaults=True, exclude=allowed | {"label_map", "max_tokens", "rules_version"})
    if others:
        raise JobError(f"data.{next(iter(others))} is for your own tables, not for {source}. Leave it out.")
