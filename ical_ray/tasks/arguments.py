"""Checks `model.args` and `loss.args` against a factory's keyword-only parameters."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from ical_ray.config.keys import complaint
from ical_ray.errors import JobError, suggestion


def completed(factory: Callable[..., Any], args: Mapping[str, Any], key: str) -> dict[str, Any]:
    """`args` with the factory's defaults filled in, so that a stored run does not depend on them."""
    parameters = {p.name: p for p in inspect.signature(factory).parameters.values() if p.kind is p.KEYWORD_ONLY}
    if unknown := [f"{key}.{name}" for name in args if name not in parameters]:
        raise JobError(f"Unknown key {unknown[0]}. {suggestion(unknown[0], (f'{key}.{name}' for name in parameters))}")
    complete = {}
    for name, parameter in parameters.items():
        adapter = TypeAdapter(parameter.annotation, config=ConfigDict(allow_inf_nan=False))
        value = args.get(name, parameter.default)
        try:
            complete[name] = adapter.dump_python(adapter.validate_python(value), mode="json")
        except ValidationError as error:
            raise JobError(f"{key}.{name} cannot be {value!r}: it {complaint(error)}.") from None
    return {name: value for name, value in complete.items() if value is not None}
