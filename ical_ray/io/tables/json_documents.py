"""Where the rows lie in a file that is one JSON document."""

from typing import Any

from ical_ray.errors import JobError, some
from ical_ray.io.column_names import normalise_name, value_at
from ical_ray.io.paths import Location

COCO_KEYS = {"images", "annotations", "categories"}
_SAVE_RECORDS = 'From pandas, save it with orient="records".'


def rows_in_document(document: Any, file: Location, known_names: set[str]) -> list[Any]:
    """Return the rows of a parsed document: an array, an object that wraps one array, or an object that is a row."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or _is_one_row(document, known_names):
        return [document]
    if document.keys() >= COCO_KEYS:
        raise JobError(f"{file} holds COCO annotations, not rows. Name the folder that holds it and its images.")
    _refuse_pandas_layouts(document, file)
    arrays = _find_arrays(document)
    if len(arrays) > 1:
        raise JobError(
            f"{file} holds several arrays of rows: {some(list(arrays))}. Save each as a file of its own, "
            "with an object for each row."
        )
    return next(iter(arrays.values()), [document])


def _is_one_row(document: dict[str, Any], known_names: set[str]) -> bool:
    """Return whether the object has a string under a known column name, which may be dotted."""
    if any(isinstance(value_at(name.split("."), document), str) for name in known_names):
        return True
    return any(normalise_name(key) in known_names and isinstance(value, str) for key, value in document.items())


def _find_arrays(document: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the arrays of objects or of arrays, or else those one level down, where Elasticsearch has its hits."""
    second_level: dict[str, Any] = {}
    for key, value in document.items():
        if isinstance(value, dict):
            second_level |= {f"{key}.{inner_key}": inner_value for inner_key, inner_value in value.items()}
    return _arrays_of_rows(document) or _arrays_of_rows(second_level)


def _arrays_of_rows(fields: dict[str, Any]) -> dict[str, list[Any]]:
    return {
        key: value for key, value in fields.items() if value and (_is_list_of(value, dict) or _is_list_of(value, list))
    }


def _refuse_pandas_layouts(document: dict[str, Any], file: Location) -> None:
    """Refuse the layouts of `DataFrame.to_json` and `to_dict` that are not a list of rows."""
    if _is_list_of(document.get("columns"), str) and _is_list_of(document.get("data"), list):
        raise JobError(f'{file} holds a table as pandas saves it with orient="split". Save it with orient="records".')
    values = list(document.values())
    if not values:
        return
    if _is_list_of(values, dict) and all(value.keys() == values[0].keys() for value in values):
        is_indexed = all(key.isdecimal() for key in values[0]) or all(key.isdecimal() for key in document)
        if len(values) > 1 or is_indexed:
            raise JobError(f"{file} holds cells by column and index, not a list of rows. {_SAVE_RECORDS}")
    if _is_list_of(values, list) and len({len(value) for value in values}) == 1 and _is_list_of(values[0], str):
        raise JobError(f"{file} holds a list for each column, not a list of rows. {_SAVE_RECORDS}")


def _is_list_of(value: Any, item_type: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, item_type) for item in value)
