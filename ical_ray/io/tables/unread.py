"""Formats that are not read. Each is refused by its name, with the way to one that is."""

import re
from pathlib import PurePosixPath

from ical_ray.errors import JobError
from ical_ray.io.paths import Location

ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar", ".bz2", ".xz", ".zst", ".lz4", ".snappy")
FASTTEXT_MODEL_MAGIC = b"\xba\x16\x4f\x2f"
FORMATS = {
    **dict.fromkeys([".pkl", ".pickle", ".joblib"], "a pickle, and opening one can run any code"),
    **dict.fromkeys([".sqlite", ".sqlite3", ".db", ".duckdb"], "a database"),
    **dict.fromkeys([".h5", ".hdf5"], "an HDF5 file"),
    **dict.fromkeys([".npy", ".npz"], "a NumPy file"),
    **dict.fromkeys([".rds", ".rdata", ".rda"], "a file of R's"),
    **dict.fromkeys([".tfrecord", ".tfrecords"], "a TFRecord file"),
    **dict.fromkeys([".pdf", ".doc", ".docx", ".rtf"], "a document, not a table"),
    ".orc": "an ORC file",
    ".avro": "an Avro file",
    ".arff": "an ARFF file",
    ".xml": "an XML file",
    ".sav": "an SPSS file",
    ".dta": "a Stata file",
    ".sas7bdat": "a SAS file",
    ".spacy": "a file of spaCy's",
    ".numbers": "a Numbers spreadsheet",
}
# Tables that keep replaced and deleted rows among their Parquet files, by the folder that holds their log.
VERSIONED_TABLES = {
    "_delta_log": "a Delta Lake table",
    ".hoodie": "an Apache Hudi table",
}
_ICEBERG_METADATA = re.compile(r"(^|/)metadata/[^/]*\.metadata\.json$")


def refuse_unread_format(file: Location) -> None:
    """Raise `JobError` if the file is an archive, a fastText model, or in one of `FORMATS`."""
    name = file.name.lower()
    if name.endswith(ARCHIVES):
        raise JobError(f"{file} is an archive. Unpack it, and name what it held.")
    suffix = PurePosixPath(name.removesuffix(".gz")).suffix
    if suffix in FORMATS:
        raise JobError(f"{file} is {FORMATS[suffix]}. Save its rows as CSV or Parquet, and name that file.")
    with file.open() as content:
        start = content.read(len(FASTTEXT_MODEL_MAGIC))
    if start == FASTTEXT_MODEL_MAGIC:
        raise JobError(f"{file} is a fastText model, which holds no rows. Name the file of __label__ lines instead.")


def refuse_versioned_table(location: Location, files: dict[str, Location]) -> None:
    """Raise `JobError` if the files belong to a Delta Lake, Hudi or Iceberg table.

    Only such a table's log says which of its files are current, also where a glob picks just the Parquet files.
    """
    parquet_folders = {file.parent for path, file in files.items() if path.endswith(".parquet")}
    roots = set()
    for folder in parquet_folders:
        while "=" in folder.name or folder.name in VERSIONED_TABLES:
            folder = folder.parent
        roots.add(folder)
    kinds = (kind for root in roots for log_folder, kind in VERSIONED_TABLES.items() if (root / log_folder).exists())
    kind = next(kinds, None)
    if any(_ICEBERG_METADATA.search(path) for path in files):
        kind = "an Apache Iceberg table"
    if kind:
        raise JobError(
            f"{location} holds {kind}, whose files also keep rows that were replaced or deleted. "
            "Export its current rows to plain Parquet, and name that."
        )
