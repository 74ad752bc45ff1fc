"""The Python of an export: copies of this package's own modules, so that preprocessing has one source."""

import hashlib
import json
import re
from pathlib import Path

from ical_ray.factories import imports_in
from ical_ray.pipelines.runner import Runner
from ical_ray.version import __version__

_ROOT = Path(__file__).parents[1]
_OWN_IMPORT = re.compile(r"^(\s*from )ical_ray\b", re.MULTILINE)
# It imports every module at once, so that the folder may be moved or deleted once a model is loaded.
_INIT = '''"""The modules of ical-ray {version} that this model needs, under a name of their own."""

from pathlib import Path

from ical_ray.exports.onnx_predictor import OnnxPredictor
from ical_ray.exports.pyfunc import ExportedPyfunc
from {module} import {runner}


def load(folder, threads=None):
    return OnnxPredictor(Path(folder), {runner}, threads)


def _load_pyfunc(folder):
    """MLflow calls this function by its name."""
    return ExportedPyfunc(load(folder))
'''


def package_for(runner: type[Runner]) -> tuple[str, dict[str, str]]:
    """Return the name of a package that runs this kind of model, and its sources by their paths within it.

    The name follows from the sources. So it clashes neither with an installed ical-ray nor with another export.
    """
    init = _INIT.format(version=__version__, module=runner.__module__, runner=runner.__name__)
    sources = _with_all_imported({"__init__.py": init})
    digest = hashlib.sha256(json.dumps(sorted(sources.items())).encode()).hexdigest()
    name = f"ical_export_{digest[:12]}"
    return name, {path: _OWN_IMPORT.sub(rf"\g<1>{name}", source) for path, source in sources.items()}


def loader_source() -> bytes:
    """Return the content of `classifier.py`."""
    return (_ROOT / "exports/classifier.py").read_bytes()


def _with_all_imported(sources: dict[str, str]) -> dict[str, str]:
    unread = list(sources)
    while unread:
        path = unread.pop()
        for name in imports_in(path, sources[path]):
            for file in _files_behind(name) - sources.keys():
                sources[file] = (_ROOT / file).read_text(encoding="utf-8")
                unread.append(file)
    return sources


def _files_behind(name: str) -> set[str]:
    """Return the files below this package's folder that importing a dotted name runs."""
    package, *parts = name.split(".")
    if package != "ical_ray":
        return set()
    stems = ["/".join(parts[: count + 1]) for count in range(len(parts))]
    paths = {path for stem in stems for path in (f"{stem}.py", f"{stem}/__init__.py")}
    return {path for path in paths if (_ROOT / path).is_file()}
