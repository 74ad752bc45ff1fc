"""Users' own code, named as `py:MODULE:FACTORY`.

A factory travels as the text of its files, so that a worker or another machine need not have them.
"""

import ast
import hashlib
import importlib
import inspect
import json
import re
import sys
import sysconfig
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from importlib.util import decode_source, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from ical_ray.errors import IcalError, JobError, suggestion

PREFIX = "py:"
NAME = re.compile(r"py:(\w+(?:\.\w+)*):(\w+)")
# Python files, by their paths below a folder on `sys.path`.
Code = Mapping[str, str]
_unpacked: dict[str, tempfile.TemporaryDirectory[str]] = {}
# For each of the user's files that a factory was last imported with: its text then, and its module's spec.
_imported: dict[str, tuple[str, object]] = {}


def is_own(name: str) -> bool:
    """Whether a model's or a loss's name stands for the user's own code."""
    return name.startswith(PREFIX)


def factory_called(name: str) -> Callable[..., Any]:
    """Import the function or class that `py:MODULE:FACTORY` names."""
    match = NAME.fullmatch(name)
    if not match or match[1].endswith(".py"):
        raise JobError(f"{name} should be py:MODULE:FACTORY, as py:losses.focal:Focal is for Focal in losses/focal.py.")
    module_name, factory_name = match.groups()
    if module_name == "__main__":
        raise JobError(
            f"{name}: the workers cannot import the running script. Move {factory_name} to a module of its own."
        )
    module = _import_module(name, module_name)
    factory = getattr(module, factory_name, None)
    if not callable(factory):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        where = getattr(module, "__file__", None) or module_name
        raise JobError(f"{name}: {where} has no function or class {factory_name}. {suggestion(factory_name, defined)}")
    with blamed_on(name):
        inspect.signature(factory)
    return factory


def _import_module(name: str, module_name: str) -> ModuleType:
    if "" not in sys.path:  # the current folder, which `python -m` searches and a console script does not
        sys.path.append("")
    importlib.invalidate_caches()
    with blamed_on(name), _reloading_edited(code_of(name)):
        try:
            return importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):  # something that the module itself imports
                raise
            raise JobError(f"{name}: there is no module {module_name} in {Path.cwd()} or on PYTHONPATH.") from None


def call_factory(name: str, first: Any, args: Mapping[str, Any]) -> Any:
    """Call the user's factory. A job holds only lists, so an argument whose default is a tuple is made one again."""
    factory = factory_called(name)
    keywords = dict(args)
    for key, parameter in inspect.signature(factory).parameters.items():
        if isinstance(parameter.default, tuple) and isinstance(keywords.get(key), list):
            keywords[key] = tuple(keywords[key])
    with blamed_on(name):
        return factory(first, **keywords)


@contextmanager
def _reloading_edited(code: Code) -> Iterator[None]:
    """Have the block import these files afresh if they were edited since their last import, as in a notebook."""

    def spec_of(path: str) -> object:
        return getattr(sys.modules.get(_module_of(path)), "__spec__", None)

    def is_current(path: str) -> bool:
        text, spec = _imported.get(path, (None, None))
        return text == code[path] and (spec is None or spec is spec_of(path))  # a reload makes another

    if not all(map(is_current, code)):
        _unload_packages({_module_of(path).partition(".")[0] for path in code})
    yield
    _imported.update({path: (text, spec_of(path)) for path, text in code.items()})


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Turn whatever the user's code raises into a message, with the last line of theirs that it passed through."""
    try:
        yield
    except IcalError:
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_user_file(Path(frame.filename))]
        where = f" in {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise JobError(f"{name} failed{where}: {type(error).__name__}: {error}") from error


def code_of(name: str) -> dict[str, str]:
    """Return the text of the factory's file, and of all the user's files that it imports, however indirectly."""
    match = NAME.fullmatch(name)
    waiting = [match[1]] if match else []
    code: dict[str, str] = {}
    while waiting:
        for path, file in _files_of(waiting.pop()):
            if path not in code:
                code[path] = decode_source(file.read_bytes())
                waiting += imports_in(path, code[path])
    return dict(sorted(code.items()))


def imports_in(path: str, source: str) -> Iterator[str]:
    """Yield every name that the source imports and that may be a module's."""
    package = path.rpartition("/")[0].replace("/", ".")
    with suppress(SyntaxError):  # in a file that is never really imported
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in node.names)


def fingerprint_of(code: Code) -> str | None:
    return hashlib.sha256(json.dumps(sorted(code.items())).encode()).hexdigest() if code else None


def make_importable(code: Code) -> None:
    """Make a stored run's code importable, from a temporary folder.

    Where this process already finds the same files, they are used in place, with whatever lies beside them.
    """
    modules = list(map(_module_of, code))
    found = {path: file for module in modules for path, file in _files_of(module)}
    if all(path in found and decode_source(found[path].read_bytes()) == text for path, text in code.items()):
        return
    fingerprint = str(fingerprint_of(code))
    if fingerprint not in _unpacked:
        _unpacked[fingerprint] = _unpack(code)
    folder = _unpacked[fingerprint].name
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    _unload_packages({module.partition(".")[0] for module in modules})


def _unpack(code: Code) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="ical-code-")
    for path, text in code.items():
        if not re.fullmatch(r"(\w+/)*\w+\.py", path):
            raise JobError(f"{path!r} is no module's path.")
        file = Path(folder.name, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    return folder


def use_own_files() -> None:
    """Undo `make_importable`, so that a new job gets the user's files as they are, and not a stored run's."""
    for folder in _unpacked.values():
        if folder.name in sys.path:
            sys.path.remove(folder.name)
            _unload_packages({entry.stem for entry in Path(folder.name).iterdir()})


def _module_of(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _unload_packages(packages: set[str]) -> None:
    for module in [module for module in sys.modules if module.partition(".")[0] in packages]:
        del sys.modules[module]
    importlib.invalidate_caches()


def _files_of(module: str) -> Iterator[tuple[str, Path]]:
    """Yield the files of the module and of the packages above it, if they are the user's. Nothing is imported."""
    parts = module.split(".")
    if parts[0] in sys.stdlib_module_names:
        return
    folders = list(sys.path)
    for depth, part in enumerate(parts, 1):
        spec = PathFinder.find_spec(part, folders)
        if spec is None:
            return
        folders = list(getattr(spec.submodule_search_locations, "_path", spec.submodule_search_locations or []))
        if not spec.origin:  # a folder without `__init__.py`
            continue
        file = Path(spec.origin)
        if not _is_user_file(file):
            return
        ending = "/__init__.py" if folders else ".py"
        yield "/".join(parts[:depth]) + ending, file


def _is_user_file(file: Path) -> bool:
    """Whether a file is Python source that belongs to no installed package, nor to ical-ray or Python itself."""
    if file.suffix != ".py" or {"site-packages", "dist-packages"} & set(file.parts):
        return False
    return not file.is_relative_to(Path(__file__).parent) and not file.is_relative_to(sysconfig.get_path("stdlib"))
