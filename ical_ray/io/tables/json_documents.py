"""Where the rows lie in a file that is one JSON document."""

from typing import Any

from ical_ray.errors import JobError, some
from ical_ray.io.paths import Location
from ical_ray.io.tables.nested import value_at
from ical_ray.io.tables.table import plain_name

COCO_KEYS = {"images", "annotations", "categories"}
_SAVE_RECORDS = 'From pandas, save it with orient="records".'


def rows_in_document(document: Any, file: Location, names: set[str]) -> list[Any]:
    """An array's items; or those of the one array of objects that an object wraps; or an object that is a row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if any(isinstance(value_at(name.split("."), document), str) for name in names):
        return [document]
    if any(plain_name(key) in names and isinstance(value, str) for key, value in document.items()):
        return [document]
    if document.keys() >= COCO_KEYS:
        raise JobError(f"{file} holds COCO annotations, not rows. Name the folder that holds it and its images.")
    _refuse_pandas_layouts(document, file)
    arrays = _arrays_in(document)
    if len(arrays) > 1:
        raise JobError(
            f"{file} holds several arrays of rows: {some(list(arrays))}. Save each as a file of its own, "
            "with an object for each row."
        )
    return next(iter(arrays.values()), [document])


def _arrays_in(document: dict[str, Any]) -> dict[str, list[Any]]:
    """Its arrays of objects or of arrays; or else those one level down, where Elasticsearch has its hits."""
    inner = {
        f"{key}.{name}": own
        for key, value in document.items()
        if isinstance(value, dict)
        for name, own in value.items()
    }
    for level in document, inner:
        arrays = {key: own for key, own in level.items() if own and (_holds_only(own, dict) or _holds_only(own, list))}
        if arrays:
            return arrays
    return {}


def _refuse_pandas_layouts(document: dict[str, Any], file: Location) -> None:
    values = list(document.values())
    if _holds_only(document.get("columns"), str) and _holds_only(document.get("data"), list):
        raise JobError(f'{file} holds a table as pandas saves it with orient="split". Save it with orient="records".')
    if values and _holds_only(values, dict) and all(value.keys() == values[0].keys() for value in values):
        is_indexed = all(map(str.isdecimal, values[0])) or all(map(str.isdecimal, document))
        if len(values) > 1 or is_indexed:
            raise JobError(f"{file} holds cells by column and index, not a list of rows. {_SAVE_RECORDS}")
    if values and _holds_only(values, list) and len(set(map(len, values))) == 1 and _holds_only(values[0], str):
        raise JobError(f"{file} holds a list for each column, not a list of rows. {_SAVE_RECORDS}")


def _holds_only(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
