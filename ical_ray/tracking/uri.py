"""What kind of tracker a URI names: a file on this machine, a database elsewhere, or a server."""

import re
from urllib.parse import unquote

from ical_ray.config.keys import absolute

DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}
_SCHEME = re.compile(r"([a-z][a-z\d.-]+)(\+\w+)?:", re.IGNORECASE)


def scheme_of(uri: str) -> str:
    """Return the scheme by which MLflow chooses a store, without a database's `+driver`. A path has none."""
    if uri == "databricks":
        return uri
    match = _SCHEME.match(uri)
    return match[1].lower() if match else ""


def has_server(uri: str) -> bool:
    """Whether a server keeps the records, and so says where files go. Plugins add schemes such as `arn:`."""
    return scheme_of(uri) not in ("", "file", "sqlite", *DATABASE_PORTS)


def needs_plugin(uri: str) -> bool:
    return has_server(uri) and scheme_of(uri) not in ("http", "https", "databricks")


def local_path(uri: str) -> str | None:
    """Return the absolute path of a SQLite database or of a folder of records. Other trackers have none."""
    scheme = scheme_of(uri)
    if not scheme:
        return absolute(uri)
    if scheme not in ("file", "sqlite"):
        return None
    # `sqlite:///mlflow.db` is relative, as `file:mlruns` is.
    prefix = "sqlite.*?:/{0,3}" if scheme == "sqlite" else "file:(//[^/]*)?"
    path = re.sub(f"^{prefix}", "", uri, flags=re.IGNORECASE).partition("?")[0]
    return absolute(unquote(path))
