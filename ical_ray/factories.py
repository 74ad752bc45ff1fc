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
    return name.startswith(PREFIX)


def factory_called(name: str) -> Callable[..., Any]:
    if not (match := NAME.fullmatch(name)) or match[1].endswith(".py"):
        raise JobError(f"{name} should be py:MODULE:FACTORY, as py:losses.focal:Focal is for Focal in losses/focal.py.")
    if match[1] == "__main__":
        raise JobError(f"{name}: the workers cannot import the running script. Move {match[2]} to a module of its own.")
    if "" not in sys.path:  # the current folder, which `python -m` searches and a console script does not
        sys.path.append("")
    importlib.invalidate_caches()
    with blamed_on(name), _as_on_disk(code_of(name)):
        try:
            module = importlib.import_module(match[1])
        except ModuleNotFoundError as error:
            if not f"{match[1]}.".startswith(f"{error.name}."):
                raise
            raise JobError(f"{name}: there is no module {match[1]} in {Path.cwd()} or on PYTHONPATH.") from None
    if not callable(factory := getattr(module, match[2], None)):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        where = getattr(module, "__file__", None) or match[1]
        raise JobError(f"{name}: {where} has no function or class {match[2]}. {suggestion(match[2], own)}")
    with blamed_on(name):
        inspect.signature(factory)
    return factory


def built_by(name: str, first: Any, args: Mapping[str, Any]) -> Any:
    """What the factory makes. A job holds only lists, so an argument whose default is a tuple is made one again."""
    parameters = inspect.signature(factory := factory_called(name)).parameters
    tuples = {key for key, own in parameters.items() if isinstance(own.default, tuple)}
    with blamed_on(name):
        return factory(first, **{k: tuple(v) if k in tuples and isinstance(v, list) else v for k, v in args.items()})


@contextmanager
def _as_on_disk(code: Code) -> Iterator[None]:
    """In a notebook, a module may have been imported before its file was last edited."""

    def spec_of(path: str) -> object:
        return getattr(sys.modules.get(_module_of(path)), "__spec__", None)

    def is_current(path: str) -> bool:
        text, spec = _imported.get(path, (None, None))
        return text == code[path] and (spec is None or spec is spec_of(path))  # a reload makes another

    if not all(map(is_current, code)):
        _forget({_module_of(path).partition(".")[0] for path in code})
    yield
    _imported.update({path: (text, spec_of(path)) for path, text in code.items()})


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Turns whatever the user's code raises into a message, with the last line of theirs that it passed through."""
    try:
        yield
    except IcalError:
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(Path(frame.filename))]
        where = f" in {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise JobError(f"{name} failed{where}: {type(error).__name__}: {error}") from error


def code_of(name: str) -> dict[str, str]:
    """The factory's file and those that it imports, however deep, but for installed packages'."""
    code, waiting = dict[str, str](), [match[1]] if (match := NAME.fullmatch(name)) else []
    while waiting:
        for path, file in _files_of(waiting.pop()):
            if path not in code:
                code[path] = decode_source(file.read_bytes())
                waiting += imports_in(path, code[path])
    return dict(sorted(code.items()))


def imports_in(path: str, source: str) -> Iterator[str]:
    """Every name that may be a module's."""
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
    """Where this process already finds the same files, they are used in place, with whatever lies beside them."""
    modules = list(map(_module_of, code))
    found = {path: file for module in modules for path, file in _files_of(module)}
    if all(path in found and decode_source(found[path].read_bytes()) == text for path, text in code.items()):
        return
    if (key := str(fingerprint_of(code))) not in _unpacked:
        folder = tempfile.TemporaryDirectory(prefix="ical-code-")
        for path, text in code.items():
            if not re.fullmatch(r"(\w+/)*\w+\.py", path):
                raise JobError(f"{path!r} is no module's path.")
            (file := Path(folder.name, path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        _unpacked[key] = folder
    sys.path[:] = [_unpacked[key].name, *(entry for entry in sys.path if entry != _unpacked[key].name)]
    _forget({module.partition(".")[0] for module in modules})


def use_own_files() -> None:
    """Undoes `make_importable`, so that a new job gets the user's files as they are, and not a stored run's."""
    for folder in _unpacked.values():
        if folder.name in sys.path:
            sys.path.remove(folder.name)
            _forget({entry.stem for entry in Path(folder.name).iterdir()})


def _module_of(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _forget(packages: set[str]) -> None:
    for module in [module for module in sys.modules if module.partition(".")[0] in packages]:
        del sys.modules[module]
    importlib.invalidate_caches()


def _files_of(module: str) -> Iterator[tuple[str, Path]]:
    """Those of the module and of the packages above it, if they are the user's. Nothing is imported."""
    parts, folders = module.split("."), list(sys.path)
    if parts[0] in sys.stdlib_module_names:
        return
    for depth, part in enumerate(parts, 1):
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return
        folders = list(getattr(spec.submodule_search_locations, "_path", spec.submodule_search_locations or []))
        if spec.origin:  # a folder without `__init__.py` has none
            if not _is_users(file := Path(spec.origin)):
                return
            yield "/".join(parts[:depth]) + ("/__init__.py" if folders else ".py"), file


def _is_users(file: Path) -> bool:
    others = Path(__file__).parent, Path(sysconfig.get_path("stdlib"))
    installed = {"site-packages", "dist-packages"} & set(file.parts) or any(map(file.is_relative_to, others))
    return file.suffix == ".py" and not installed
