"""Checks `model.args` and `loss.args` against a factory's parameters, except the first, which ical-ray supplies."""

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from ical_ray.config.keys import complaint, shown
from ical_ray.errors import JobError, suggestion

_NAMED = (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def parameters_of(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    signature = inspect.signature(factory)
    with suppress(Exception):  # a user's annotation may name what was imported for type checkers alone
        signature = inspect.signature(factory, eval_str=True)
    after_first = list(signature.parameters.values())[1:]
    return {parameter.name: parameter for parameter in after_first if parameter.kind in _NAMED}


def takes(factory: Callable[..., Any], name: str) -> bool:
    """Whether the factory accepts a keyword argument of this name."""
    return name in parameters_of(factory) or inspect.getfullargspec(factory).varkw is not None


def completed(factory: Callable[..., Any], args: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Return `args` with the factory's defaults filled in, so that a stored run does not depend on them."""
    parameters = parameters_of(factory)
    unknown = [f"{key}.{name}" for name in args if not takes(factory, name)]
    if unknown:
        raise JobError(f"Unknown key {unknown[0]}. {suggestion(unknown[0], (f'{key}.{name}' for name in parameters))}")
    complete = {}
    for name, parameter in parameters.items():
        if name not in args and parameter.default is parameter.empty:
            raise JobError(f"{key}.{name} has no default. Set it.")
        if name in args or _can_be_stored(parameter.default):
            complete[name] = _validate_argument(args.get(name, parameter.default), parameter, f"{key}.{name}")
    others = {name: value for name, value in args.items() if name not in parameters}
    return {name: value for name, value in (complete | others).items() if value is not None}


def _can_be_stored(default: Any) -> bool:
    """Whether a default is plain data that a job file can hold, unlike a class, a function or infinity."""
    if isinstance(default, list | tuple):
        return all(map(_can_be_stored, default))
    if type(default) is float:
        return math.isfinite(default)
    return type(default) in (bool, int, str)


def _validate_argument(value: Any, parameter: inspect.Parameter, key: str) -> Any:
    """Validate a value against its parameter's annotation, and return it as JSON would hold it."""
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    try:
        adapter = TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
        return adapter.dump_python(adapter.validate_python(value), mode="json")
    except ValidationError as error:
        raise JobError(f"{key} cannot be {shown(value)}: it {complaint(error)}.") from None
    except PydanticUserError:  # a type that it cannot check
        return value
