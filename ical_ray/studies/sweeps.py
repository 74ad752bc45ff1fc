"""`compare.data`, `compare.models` and `compare.only`: the datasets and models on which a comparison is repeated."""

from collections.abc import Callable
from pathlib import Path

from ical_ray.config.job import Compare, Variants
from ical_ray.config.keys import Keys, as_variants, check_variable, merged
from ical_ray.data.sources import BUILT_IN
from ical_ray.errors import JobError


def sweeps_of(compare: Compare) -> tuple[Variants, Variants]:
    """Return the datasets and the models, each with its overrides. What is not swept has one, without a name."""
    _check_only(compare)
    datasets = _expand(compare.data, "compare.data", _keys_of_dataset_name)
    models = _expand(compare.models, "compare.models", _keys_of_model_name)
    return narrow(datasets, compare), narrow(models, compare)


def keys_of_cell(keys: Keys, data_keys: Keys, model_keys: Keys) -> Keys:
    """Return the job's keys under the overrides of one dataset and one model."""
    with_data = merged(keys, _with_data_folder(data_keys, keys))
    return merged(with_data, model_keys)


def narrow(variants: Variants, compare: Compare) -> Variants:
    """Return the variants that `compare.only` names, or all of them if it names none."""
    named = {name: keys for name, keys in variants.items() if name in (compare.only or ())}
    return named or variants


def _check_only(compare: Compare) -> None:
    lists = (compare.data, compare.models, compare.arms, compare.losses)
    known = [name for names in lists for name in names or ()]
    unknown = [name for name in compare.only or () if name not in known]
    if unknown:
        advice = f"Choose from {', '.join(known)}." if known else "It picks from compare.data, .models and .arms."
        raise JobError(f"compare.only names {unknown[0]}, which is no data set, model or arm of the job. {advice}")


def _expand(given: list[str] | Variants | None, key: str, keys_of_name: Callable[[str, Keys], Keys]) -> Variants:
    """Return each variant's overrides.

    Its name chooses the dataset or the model unless its keys do, so that no table bears another's name.
    """
    variants = {}
    for name, keys in as_variants(given).items():
        check_variable(keys, f"{key}.{name}", but=("compare.folds", "compare.seeds"))
        variants[name] = keys_of_name(name, keys) | keys
    return variants or {"": {}}


def _keys_of_dataset_name(name: str, keys: Keys) -> Keys:
    is_users_data = keys.get("data.path") and name not in BUILT_IN
    return {"data.name": None if is_users_data else name}


def _keys_of_model_name(name: str, keys: Keys) -> Keys:
    return {"model.name": name}


def _with_data_folder(data_keys: Keys, keys: Keys) -> Keys:
    """Add `data.path` to a built-in dataset's overrides, if the job's `data.path` holds a folder of its name."""
    name = data_keys.get("data.name")
    if not name or "data.path" in data_keys or not keys.get("data.path"):
        return data_keys
    if name == "digits":  # it comes with scikit-learn, and has no files
        return data_keys | {"data.path": None}
    folder = Path(keys["data.path"], name)
    return data_keys | {"data.path": str(folder)} if folder.is_dir() else data_keys
