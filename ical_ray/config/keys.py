"""A job as a flat mapping of dotted keys, the form in which layers of settings are merged and compared."""

import difflib
import json
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Annotated, Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from ical_ray.config.job import Job, Section, StudyJob, Variants
from ical_ray.config.label_map import LABEL_MAP, entry_of
from ical_ray.config.marks import Mark, WhenAbsent
from ical_ray.credentials import remember_secrets, scrub_uri
from ical_ray.environment import expand_home
from ical_ray.errors import JobError

Keys = dict[str, Any]


def _walk_fields(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield every field under its dotted key, and every section's field under its prefix, such as `data.`."""
    for name, field in section.model_fields.items():
        kind = next(iter(get_args(field.annotation)), field.annotation)  # a section may be optional
        if isinstance(kind, type) and issubclass(kind, Section):
            yield f"{name}.", field
            yield from _walk_fields(kind, f"{name}.")
        else:
            yield prefix + (field.alias or name), field


_FIELDS_AND_SECTIONS = dict(_walk_fields(StudyJob))
FIELDS = {key: field for key, field in _FIELDS_AND_SECTIONS.items() if not key.endswith(".")}


def keys_marked(mark: Mark) -> tuple[str, ...]:
    """Return the keys that have this mark. A marked section is given as its prefix, for use with `startswith`."""
    return tuple(key for key, field in _FIELDS_AND_SECTIONS.items() if mark in field.metadata)


READING = keys_marked(Mark.READING)
MEANING_OF_ABSENT: Keys = {
    key: mark.value for key, field in FIELDS.items() for mark in field.metadata if isinstance(mark, WhenAbsent)
}
_SHARED_BY_TRIALS = keys_marked(Mark.SHARED_BY_TRIALS)
_NAMES_CELLS = keys_marked(Mark.NAMES_CELLS)

# Keys such as `model.args`, under which the user chooses the names.
OPEN_KEYS = {key for key, field in FIELDS.items() if get_origin(field.annotation) is dict}
# Keys that hold further keys: the sections, and the open keys.
GROUPS = {key.partition(".")[0] for key in FIELDS if "." in key} | OPEN_KEYS
STUDY_SECTIONS = ("compare.", "tune.")
# Keys that hold `Variants`, and the form in which one of their keys is set: `compare.arms.NAME.KEY`.
VARIANTS = ("compare.arms", "compare.data", "compare.models")
_IN_VARIANT = re.compile(rf"({'|'.join(map(re.escape, VARIANTS))})\.([^.]+)(?:\.(.+))?")
_ABBREVIATIONS = {"lr": "train.learning_rate", "wd": "train.weight_decay", "bs": "train.batch_size"}


def split_open(key: str) -> tuple[str, str | None]:
    """Split `model.args.maps` into (`model.args`, `maps`). An ordinary key has no second part."""
    for parent in OPEN_KEYS:
        if key.startswith(f"{parent}."):
            return parent, key.removeprefix(f"{parent}.")
    return key, None


def strip_variant(key: str) -> str:
    """Return `loss.lambda` for `compare.arms.wide.loss.lambda`, and any other key as it is."""
    match = _IN_VARIANT.fullmatch(key)
    return match[3] if match and match[3] else key


def as_variants(given: list[str] | Variants | None) -> Variants:
    """Return the variants as a mapping. In a list of names, each sets no key."""
    return {name: {} for name in given} if isinstance(given, list) else given or {}


def merged(earlier: Keys, later: Keys) -> Keys:
    """Merge two layers of keys. `later` wins, and its `compare.arms.NAME.KEY` keys join the existing variants.

    Likewise, its `data.label_map.NAME` keys join the existing map.
    """
    keys = dict(earlier)
    if later.get("compare.arms") or later.get("compare.losses"):  # two ways to say one thing
        keys = {key: value for key, value in keys.items() if key not in ("compare.arms", "compare.losses")}
    if later.get("data.path") and keys.get("data.name") == "digits":  # which has no files, so the path is other data
        del keys["data.name"]
    for key, value in later.items():
        label = entry_of(key)
        if label is not None:
            label_map = (keys.get(LABEL_MAP) or {}) | {label: value}
            keys[LABEL_MAP] = parse_value(LABEL_MAP, without_none(label_map))
            continue
        match = _IN_VARIANT.fullmatch(key)
        if not match:
            keys[key] = value
            continue
        variants_key, name, inner_key = match.groups()
        variants = as_variants(keys.get(variants_key))
        changes = {inner_key: value} if inner_key else value
        keys[variants_key] = variants | {name: merged(variants.get(name, {}), changes)}
    return keys


def holds_text(key: str) -> bool:
    """Whether the key's value is a text, which is taken literally and not parsed as YAML."""
    if entry_of(key) is not None:
        return True
    field = FIELDS.get(split_open(key)[0])
    return key not in OPEN_KEYS and field is not None and field.annotation in (str, str | None, dict[str, str])


def holds_texts(key: str) -> bool:
    """Whether the key's value is a list of texts, such as names of columns."""
    field = FIELDS.get(key)
    kinds = get_args(field.annotation) if field else ()
    return any(kind == list[str] or get_args(kind)[:1] == (list[str],) for kind in kinds)


def is_free_form(key: str) -> bool:
    """Whether the key may hold a value of any type, as those under `model.args` and `loss.args` may."""
    return split_open(key)[1] is not None and not holds_text(key)


def parse_value(key: str, value: Any) -> Any:
    """Validate a value, and convert it to its key's type. None and the empty text stand for the default."""
    label = entry_of(strip_variant(key))
    if label is not None:  # a class's name is no secret, even if it is a URI
        return None if value is None or value == "" else _validate(LABEL_MAP, {label: value})[label]
    remember_secrets(value)
    if key in VARIANTS and isinstance(value, Mapping):
        return {str(name): _parse_variant(f"{key}.{name}", keys) for name, keys in value.items()}
    if key.rpartition(".")[0] in VARIANTS:
        return _parse_variant(key, value or None)
    key = strip_variant(key)
    parent, entry = split_open(key)
    if key in GROUPS:
        raise JobError(
            f"{key} is a group of keys, so it cannot be {shown(value)}. Set one of them, as in {key}.KEY=VALUE."
        )
    if parent not in FIELDS:
        unknown = scrub_uri(key)[:200]
        raise JobError(f"Unknown key {unknown}. Did you mean {_nearest_key(unknown)}?")
    if value is None or (isinstance(value, str) and not value):  # an array would compare cell by cell
        return None
    value = _validate(key, value)
    return _with_absolute_path(key, value) if entry is None else value


def _validate(key: str, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's numbers
        value = value.tolist()
    parent, entry = split_open(key)
    field = FIELDS[parent]
    annotation: Any = Annotated[field.annotation, None, *field.metadata]
    adapter = TypeAdapter(annotation, config=Section.model_config)
    try:
        if entry is None:
            return adapter.validate_python(value)
        mapping = adapter.validate_python({entry: value})
        return adapter.dump_python(mapping, mode="json")[entry]
    except ValidationError as error:
        raise JobError(f"{key} cannot be {shown(value)}: it {complaint(error)}.") from None


def _with_absolute_path(key: str, value: Any) -> Any:
    """Return the value with its path made absolute, if it holds one."""
    marks = FIELDS[key].metadata
    if Mark.PATH in marks:
        return absolute(value)
    if Mark.PATH_OR_NAME in marks and os.access(expand_home(value), os.F_OK):
        return absolute(value)
    if key == "model.name" and value.startswith("hf:"):
        source = value.removeprefix("hf:")
        if _names_a_folder(source):
            return f"hf:{absolute(source)}"
    return value


def _names_a_folder(name: str) -> bool:
    return name.startswith((".", "~", "/")) or (bool(name) and os.path.isdir(name))  # noqa: PTH112


def _parse_variant(place: str, keys: Any) -> Keys:
    if not isinstance(keys, Mapping | None):
        raise JobError(f"{place} cannot be {shown(keys)}: it should map keys to values, as in {{loss.name: ical}}.")
    try:
        return merged({}, {key: parse_value(key, value) for key, value in flatten(keys or {}).items()})
    except JobError as error:
        raise JobError(f"{place}: {error}") from None


def complaint(error: ValidationError) -> str:
    """Reword pydantic's first error so that it can follow the word "it"."""
    message = error.errors()[0]["msg"]
    if re.search("Sequence|valid list", message):
        return "should be a list, as in [3] or [3,4]"
    if "valid dictionary" in message:
        return "should map names to values, as in {a: b}"
    return re.sub(r"^(Input|Value error,|Value|List|String) ", "", message)


def absolute(location: str) -> str:
    """Make a path absolute, since workers and later commands have other working directories. A URI is unchanged."""
    return location if "://" in location else os.path.abspath(expand_home(location))  # noqa: PTH100


def _nearest_key(key: str) -> str:
    """Return the known key that is most like this one, as a whole and in its last part."""
    last_part = key.rpartition(".")[2]

    def similarity(known: str) -> float:
        of_whole = difflib.SequenceMatcher(None, key, known).ratio()
        of_last_part = difflib.SequenceMatcher(None, last_part, known.rpartition(".")[2]).ratio()
        return of_whole + of_last_part

    return _ABBREVIATIONS.get(last_part) or max(FIELDS, key=similarity)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Keys:
    """Turn nested mappings into dotted keys. An empty group sets nothing."""
    keys: Keys = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and not _holds_one_value(key):
            keys |= flatten(value, f"{key}.")
        elif value is not None or key not in GROUPS:
            keys[key] = value
    return keys


def _holds_one_value(key: str) -> bool:
    """Whether a mapping under this key is its value, and not a group of further keys."""
    is_ordinary_field = (key in FIELDS and key not in OPEN_KEYS) or strip_variant(key) == LABEL_MAP
    is_variant = key.rpartition(".")[0] in VARIANTS
    return is_ordinary_field or is_variant or is_free_form(key)


def nest(keys: Keys) -> dict[str, Any]:
    """Turn dotted keys into nested mappings."""
    tree: dict[str, Any] = {}
    for key, value in keys.items():
        parent, entry = split_open(key)
        names = parent.split(".")
        if entry is not None:
            names.append(entry)
        *path, leaf = names
        branch = tree
        for name in path:
            branch = branch.setdefault(name, {})
        branch[leaf] = value
    return tree


def section(keys: Keys, name: str) -> dict[str, Any]:
    """Return the keys of one section, nested."""
    return nest(without_none(keys)).get(name, {})


def keys_of(job: Job) -> Keys:
    """Return every key of the job that has a value."""
    return without_none(flatten(job.model_dump(mode="json", by_alias=True)))


def without_none(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if value is not None}


def without_credentials(value: Any) -> Any:
    """Return keys, or any value of one, as they may be stored and shown."""
    if isinstance(value, Mapping):
        return {
            without_credentials(key): item if _names_cells(key) else without_credentials(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [without_credentials(item) for item in value]
    return scrub_uri(value) if isinstance(value, str) else value


def _names_cells(key: object) -> bool:
    """Whether the key holds names of classes or columns, which may be URIs that differ in their fragments."""
    return isinstance(key, str) and strip_variant(key) in _NAMES_CELLS


def shown(value: Any) -> str:
    """Quote a value for a message."""
    return repr(without_credentials(value))


def as_overrides(keys: Keys) -> list[str]:
    """Return the `key=value` texts that give these keys back."""
    return [f"{key}={_format_value(key, value)}" for key, value in keys.items()]


def _format_value(key: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str) and not is_free_form(strip_variant(key)):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def one_job(keys: Keys) -> Keys:
    """Return the keys without those of `compare` and `tune`."""
    return {key: value for key, value in keys.items() if not key.startswith(STUDY_SECTIONS)}


def check_variable(keys: Iterable[str], place: str, but: Container[str] = ()) -> None:
    """Refuse any of these keys that may not vary from trial to trial, except those in `but`."""
    for key in keys:
        if key.startswith(_SHARED_BY_TRIALS) and key not in but:
            raise JobError(f"{place} sets {key}, which all trials share. Set it in the job.")
