"""A classifier that `ical export` wrote. It needs the packages in requirements.txt, and no others.

    model = classifier.load("this/folder")
    model.predict(["a text", "another"], top_k=3)  # or images: paths, files' contents, PIL images or uint8 arrays

`predict` gives a dict for each input, with its `prediction` and `confidence`. A bad input raises `model.JobError`.
"""

import importlib.util
import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

_IMPORTING = threading.Lock()


def load(folder: str | os.PathLike[str] | None = None, *, threads: int | None = None) -> Any:
    """Return the model in a folder, by default this file's. That runs the Python in the folder's code/.

    Args:
        threads: how many cores one prediction may use. By default, all.
    """
    root = Path(__file__).parent if folder is None else Path(folder).expanduser()
    # The name follows from the package's content, so that one which is imported already is the right one.
    name = json.loads((root / "classifier.json").read_bytes())["package"]
    with _IMPORTING:
        if name not in sys.modules:
            _import_package(name, root.resolve() / "code" / name)
    return sys.modules[name].load(root, threads)


def _import_package(name: str, folder: Path) -> None:
    """Import a package by its path, and leave `sys.path` as it is."""
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    assert spec
    assert spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise
