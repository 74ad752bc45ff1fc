"""A job as a flat mapping of dotted keys, the form in which layers of settings are merged and compared."""

import difflib
import json
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from ical_ray.config.job import Job, Section, StudyJob, Variants
from ical_ray.credentials import remember_secrets, scrub_uri
from ical_ray.errors import JobError

Keys = dict[str, Any]


def _fields(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        kind = next(iter(get_args(field.annotation)), field.annotation)  # a section may be optional
        if isinstance(kind, type) and issubclass(kind, Section):
            yield from _fields(kind, f"{name}.")
        else:
            yield prefix + (field.alias or name), field


FIELDS = dict(_fields(StudyJob))
# Keys such as `model.args`, under which the user chooses the names.
OPEN = {key for key, field in FIELDS.items() if get_origin(field.annotation) is dict}
BRANCHES = {key.partition(".")[0] for key in FIELDS if "." in key} | OPEN
_SHORT_FORMS = {"lr": "train.learning_rate", "wd": "train.weight_decay", "bs": "train.batch_size"}
LOCATIONS = (
    *("storage", "data.path", "data.val_path", "data.test_path", "data.image_root"),
    *("hypotheses.model_dir", "hypotheses.edge_model"),
)
# How a table or an image is read, whatever it is read for.
READING = (
    *("data.text_column", "data.image_column", "data.image_root", "data.skip_bad_images"),
    *("data.columns", "data.encoding", "data.delimiter", "data.quoted", "data.sheet"),
)
# What a stored job means by lacking a key: it was written before the key existed.
MEANING_OF_ABSENT: Keys = {"data.rules_version": 1}
STUDY = ("compare.", "tune.")
_SHARED_BY_TRIALS = (
    *("name", "storage", "tracking.", "data.rules_version", *STUDY),
    *("scaling.trials_at_once", "scaling.stream_above_mb", "scaling.wait_minutes"),
)
# Keys that hold `Variants`, and the form in which one of their keys is set: `compare.arms.NAME.KEY`.
VARIANTS = ("compare.arms", "compare.data", "compare.models")
_IN_VARIANT = re.compile(rf"({'|'.join(map(re.escape, VARIANTS))})\.([^.]+)(?:\.(.+))?")
_NAMES_CELLS = re.compile(r"data\.(class_names|missing_labels|columns|\w+_columns?)")


def split_open(key: str) -> tuple[str, str | None]:
    """`model.args.maps` → (`model.args`, `maps`). An ordinary key has no second part."""
    parent = next((parent for parent in OPEN if key.startswith(f"{parent}.")), None)
    return (parent, key[len(parent) + 1 :]) if parent else (key, None)


def own_key(key: str) -> str:
    """`compare.arms.wide.loss.lambda` → `loss.lambda`. Any other key is its own."""
    return (match[3] if (match := _IN_VARIANT.fullmatch(key)) else None) or key


def as_variants(given: list[str] | Variants | None) -> Variants:
    return {name: {} for name in given} if isinstance(given, list) else given or {}


def merged(earlier: Keys, later: Keys) -> Keys:
    """`later` wins. Its keys of the form `compare.arms.NAME.KEY` join the variants that are there."""
    keys = dict(earlier)
    if later.get("compare.arms") or later.get("compare.losses"):  # two ways to say one thing
        keys = {key: value for key, value in keys.items() if key not in ("compare.arms", "compare.losses")}
    if later.get("data.path") and keys.get("data.name") == "digits":  # which has no files, so the path is other data
        del keys["data.name"]
    for key, value in later.items():
        if match := _IN_VARIANT.fullmatch(key):
            table, name, own = match.groups()
            variants = as_variants(keys.get(table))
            keys[table] = variants | {name: variants.get(name, {}) | ({own: value} if own else value)}
        else:
            keys[key] = value
    return keys


def holds_text(key: str) -> bool:
    field = FIELDS.get(split_open(key)[0])
    return key not in OPEN and field is not None and field.annotation in (str, str | None, dict[str, str])


def holds_texts(key: str) -> bool:
    """Whether the key's value is a list of texts, such as names of columns."""
    field = FIELDS.get(key)
    kinds = get_args(field.annotation) if field else ()
    return any(kind == list[str] or get_args(kind)[:1] == (list[str],) for kind in kinds)


def is_free_form(key: str) -> bool:
    return split_open(key)[1] is not None and not holds_text(key)


def checked(key: str, value: Any) -> Any:
    """The value as its key's type. None and the empty text stand for the default."""
    remember_secrets(value)
    if key in VARIANTS and isinstance(value, Mapping):
        return {str(name): _variant(f"{key}.{name}", keys) for name, keys in value.items()}
    if key.rpartition(".")[0] in VARIANTS:
        return _variant(key, value or None)
    key = own_key(key)
    parent, entry = split_open(key)
    if key in BRANCHES:
        raise JobError(
            f"{key} is a group of keys, so it cannot be {shown(value)}. Set one of them, as in {key}.KEY=VALUE."
        )
    if parent not in FIELDS:
        unknown = scrub_uri(key)[:200]
        raise JobError(f"Unknown key {unknown}. Did you mean {_nearest(unknown)}?")
    if value is None or value == "":
        return None
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers
    field = FIELDS[parent]
    annotation: Any = Annotated[field.annotation, None, *field.metadata]
    adapter = TypeAdapter(annotation, config=Section.model_config)
    try:
        if entry is not None:
            return adapter.dump_python(adapter.validate_python({entry: value}), mode="json")[entry]
        value = adapter.validate_python(value)
    except ValidationError as error:
        raise JobError(f"{key} cannot be {shown(value)}: it {complaint(error)}.") from None
    if key in LOCATIONS or (key == "model.vectors" and os.access(Path(value).expanduser(), os.F_OK)):
        return absolute(value)
    if key == "model.name" and value.startswith("hf:") and _names_a_folder(value[3:]):
        return f"hf:{absolute(value[3:])}"
    return value


def _names_a_folder(name: str) -> bool:
    return name.startswith((".", "~", "/")) or (bool(name) and os.path.isdir(name))  # noqa: PTH112


def _variant(place: str, keys: Any) -> Keys:
    if not isinstance(keys, Mapping | None):
        raise JobError(f"{place} cannot be {shown(keys)}: it should map keys to values, as in {{loss.name: ical}}.")
    try:
        return {key: checked(key, value) for key, value in flatten(keys or {}).items()}
    except JobError as error:
        raise JobError(f"{place}: {error}") from None


def complaint(error: ValidationError) -> str:
    if re.search("Sequence|valid list", error.errors()[0]["msg"]):
        return "should be a list, as in [3] or [3,4]"
    return re.sub(r"^(Input|Value error,|Value|List|String) ", "", error.errors()[0]["msg"])


def absolute(location: str) -> str:
    """Workers and later commands have other working directories, so a path is pinned down when it is given."""
    return location if "://" in location else os.path.abspath(Path(location).expanduser())  # noqa: PTH100


def _nearest(key: str) -> str:
    def likeness(known: str) -> float:
        pairs = (key, known), (key.rpartition(".")[2], known.rpartition(".")[2])
        return sum(difflib.SequenceMatcher(None, *pair).ratio() for pair in pairs)

    return _SHORT_FORMS.get(key.rpartition(".")[2]) or max(FIELDS, key=likeness)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Keys:
    keys: Keys = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if (
            isinstance(value, Mapping)
            and key not in set(FIELDS) - OPEN
            and not is_free_form(key)
            and key.rpartition(".")[0] not in VARIANTS
        ):
            keys |= flatten(value, f"{key}.")
        elif value is not None or key not in BRANCHES:
            keys[key] = value
    return keys


def nest(keys: Keys) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in keys.items():
        parent, entry = split_open(key)
        *path, leaf = parent.split(".") + ([] if entry is None else [entry])
        branch = tree
        for name in path:
            branch = branch.setdefault(name, {})
        branch[leaf] = value
    return tree


def section(keys: Keys, name: str) -> dict[str, Any]:
    """The keys under `name`, nested."""
    return nest(without_none(keys)).get(name, {})


def keys_of(job: Job) -> Keys:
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
    return isinstance(key, str) and bool(_NAMES_CELLS.fullmatch(own_key(key)))


def shown(value: Any) -> str:
    """Quote a value for a message."""
    return repr(without_credentials(value))


def as_overrides(keys: Keys) -> list[str]:
    """`key=value` texts that give these keys back."""

    def text(key: str, value: Any) -> str:
        bare = isinstance(value, str) and (holds_text(own_key(key)) or not is_free_form(own_key(key)))
        return "" if value is None else value if bare else json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    return [f"{key}={text(key, value)}" for key, value in keys.items()]


def one_job(keys: Keys) -> Keys:
    """Without the keys of `compare` and `tune`."""
    return {key: value for key, value in keys.items() if not key.startswith(STUDY)}


def check_variable(keys: Iterable[str], place: str, but: Container[str] = ()) -> None:
    """For keys that would differ from one trial to another."""
    for key in keys:
        if key.startswith(_SHARED_BY_TRIALS) and key not in but:
            raise JobError(f"{place} sets {key}, which all trials share. Set it in the job.")
