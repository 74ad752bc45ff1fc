"""Pretrained word vectors. gensim parses them; this module picks its options and explains its refusals."""

import hashlib
import logging
import os
import re
import sys
import zlib
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ical_ray.environment import can_write, default_variables, temporary_cache
from ical_ray.errors import JobError, suggestion
from ical_ray.io.paths import locate

LARGEST_NUMBER = 1e4
_SPACE = "a token holds a space, which the format cannot express: remove that token, or join it with _"
_EMPTY = "holds no vectors, each a word and then its numbers with spaces between"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Vectors:
    index: Mapping[str, int]
    matrix: np.ndarray
    fingerprint: str

    def rows_of(self, words: Sequence[str]) -> np.ndarray:
        """Return each word's row, else that of its lower-case form, else -1."""
        return np.array([self.index.get(word, self.index.get(word.lower(), -1)) for word in words], dtype=np.int64)


def load_vectors(source: str) -> Vectors:
    """Load word vectors from a path, a URI or a gensim-data name."""
    is_file = "://" in source or os.access(source, os.F_OK)
    location = locate(source if is_file else _fetch_from_gensim_data(source))
    log.info("Reading word vectors from %s", location)
    with location.on_disk() as path:
        return _read_vectors(path)


def _read_vectors(path: Path) -> Vectors:
    from gensim.models import KeyedVectors  # slow to import, and most jobs have no vectors

    try:
        layout = _detect_layout(path)
        loaded = KeyedVectors.load_word2vec_format(str(path), **layout)
    except UnicodeDecodeError as error:
        problem = f"holds a word that is not UTF-8, {error.object[:30]!r}. Save the words as UTF-8"
        if layout["binary"]:
            problem += f". In a binary file, the cause may also be that {_SPACE}"
    except ValueError as error:
        problem = f"has a line that is not one word and then its numbers ({error}). Either it is blank, or {_SPACE}"
    except (EOFError, OSError, zlib.error, MemoryError) as error:
        problem = f"cannot be read to its end ({error}). Check that it is one whole, undamaged file"
    else:
        matrix = loaded.vectors
        if not matrix.size:
            problem = _EMPTY
        elif layout["binary"] and not _is_aligned(path, loaded.key_to_index, matrix):
            problem = f"has bytes out of place. Either it is damaged, or {_SPACE}"
        elif not np.isfinite(matrix).all():
            problem = "holds NaN or infinite numbers"
        else:
            with path.open("rb") as file:
                return Vectors(loaded.key_to_index, matrix, hashlib.file_digest(file, "sha256").hexdigest())
    raise JobError(f"model.vectors: {path} {problem}.")


def _is_aligned(path: Path, index: Mapping[str, int], matrix: np.ndarray) -> bool:
    """Whether a binary file's words and numbers were read from their right places.

    gensim takes the rest of a token with a space for numbers, and reads on. Letters make enormous numbers, and the
    bytes that they displace join the next word or are left over at the end.
    """
    if not -LARGEST_NUMBER < matrix.min() <= matrix.max() < LARGEST_NUMBER:
        return False
    if re.search("[\0\n]", "".join(index)):
        return False
    last_vector = matrix[-1].tobytes()
    ending = b""
    with _open_as_gensim_does(path) as file:
        while chunk := file.read(1 << 24):
            ending = (ending + chunk)[-len(last_vector) - 1 :]
    # A file that repeats a word ends in a vector that gensim skipped.
    return len(index) < len(matrix) or ending.endswith((last_vector, last_vector + b"\n"))


def _open_as_gensim_does(path: Path) -> BinaryIO:
    """Open a file that may be compressed."""
    import smart_open  # slow to import, and a served model has no pin for it

    return smart_open.open(str(path), "rb")


def _detect_layout(path: Path) -> dict[str, bool | str]:
    """Return gensim's options for a file, by its first bytes. Names mislead, and gensim would read text as binary."""
    from ical_ray.io.tables.unread import FASTTEXT_MODEL_MAGIC  # a served model has no pins for the table formats

    with _open_as_gensim_does(path) as file:
        start = file.read(4096)
    if re.match(rb"\x80[\x02-\x05]", start):
        raise JobError(
            f"model.vectors: {path} is a pickle, as gensim's save() writes, and loading one can run any code. "
            "If you trust it, load it yourself and export it with save_word2vec_format()."
        )
    if start.startswith(FASTTEXT_MODEL_MAGIC):
        raise JobError(f"model.vectors: {path} is a fastText model. Name its .vec file, which holds the vectors.")
    if start.startswith(b"PK\x03\x04"):
        raise JobError(f"model.vectors: {path} is a zip archive. Unpack it, and name one file of vectors.")
    if b" " not in start:
        raise JobError(f"model.vectors: {path} {_EMPTY}.")
    header = re.match(rb"(\xef\xbb\xbf)?\d+ \d+\s*?\n", start)
    binary = header is not None and re.search(rb"[\x00-\x08\x0e-\x1f]", start) is not None
    return {"binary": binary, "no_header": header is None, "encoding": "utf-8-sig"}


def _fetch_from_gensim_data(name: str) -> Path:
    """Return the file of a gensim-data model, which is downloaded unless it is cached."""
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", name):
        raise JobError(
            f"model.vectors: there is no file {name}. Give a path, or a gensim-data name like glove-twitter-25."
        )
    usual = Path.home() / "gensim-data"
    is_usable = os.access(usual / name, os.R_OK) or can_write(usual)
    with default_variables(GENSIM_DATA_DIR=str(usual if is_usable else temporary_cache() / "gensim-data")):
        from gensim import downloader  # which reads the variable

    downloader.logger.disabled = True  # it logs a traceback for each request that fails
    cached = Path(downloader.BASE_DIR, name, f"{name}.gz")
    if cached.exists():
        return cached
    try:
        known = downloader.info()["models"]
        if name not in known:
            raise JobError(
                f"model.vectors: {name} is neither a file nor a gensim-data model. {suggestion(name, known)}"
            )
        with redirect_stdout(sys.stderr):  # its progress bar
            # Without return_path, gensim imports and runs a Python file that it has downloaded.
            return Path(downloader.load(name, return_path=True))
    except JobError:
        raise
    except Exception as error:  # a wrong checksum is a bare Exception
        raise JobError(
            f"model.vectors: {name} is not a file, and gensim-data cannot supply it ({error}). "
            "Download it, and give its path."
        ) from error
