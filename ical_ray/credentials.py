"""Keeps the secrets in URIs out of what is stored and shown.

A URI loses its user name and password, its fragment, and every field that is not known to be harmless. In a message
nothing marks where a URI ends, and a library may have cut or re-encoded it. So the secrets that the process is given
are also remembered, and recognised wherever they turn up.
"""

import os
import re
from urllib.parse import quote, unquote, unquote_plus

# They say where a store or a database is and how to speak to it. Compared in lower case.
HARMLESS_FIELDS = {
    # Arrow's S3, GCS, Azure and HDFS
    *("region", "scheme", "endpoint_override", "allow_bucket_creation", "allow_bucket_deletion", "allow_delayed_open"),
    *("tls_ca_file_path", "tls_ca_dir_path", "tls_verify_certificates", "smart_defaults"),
    *("location", "project_id", "retry_limit_seconds", "blob_storage_authority", "dfs_storage_authority"),
    *("enable_tls", "credential_kind", "background_writes", "replication", "buffer_size", "default_block_size"),
    # PostgreSQL, MySQL, SQL Server and SQLite
    *("host", "port", "dbname", "sslmode", "sslrootcert", "sslcert", "connect_timeout", "application_name"),
    *("client_encoding", "target_session_attrs", "channel_binding", "gssencmode"),
    *("charset", "unix_socket", "ssl_ca", "ssl_cert", "ssl_mode", "ssl_verify_cert", "ssl_verify_identity"),
    *("driver", "encrypt", "trustservercertificate", "trusted_connection", "timeout", "check_same_thread"),
    *("mode", "uri", "cache"),
}
_PLAIN_VALUE = re.compile(r"[\w .,:/\[\]-]*")
_SCHEMA_OPTION = re.compile(r"options=-c ?search_path=[\w,]+")  # PostgreSQL's
_SCHEME = re.compile(r"(\w{0,20})://")
_FIELD = re.compile(r"[?&;][^?&;#]*|#.*", re.DOTALL)
_FIRST_FIELD = re.compile(r"[?#]|[;&][\w.-]+=")
_QUERY = re.compile(r"\?")
_NAMED_FIELD = re.compile(r"\?[\w.-]+=")
_URI_IN_TEXT = re.compile(
    r"""\w{0,20}://
    (?: [^/\s:]* : (?!\d*\s) (?:(?!://)[^@\n])* @ )?  # a password, which may hold spaces
    [^\s"]*""",
    re.VERBOSE,
)
_PUNCTUATION = ".,:;)]}>'"
_OPENING_CHARACTERS = 8  # a secret that was cut shorter than this is not looked for
# Each begins with the character before it in its URI: `/me:password@`, `?auth=token` or `#fragment`.
_remembered: set[str] = set()


def scrub_uri(value: str) -> str:
    """Remove the secrets from a value that may be a URI, which then reaches to the value's end."""
    scheme = _SCHEME.search(value)
    if not scheme:
        return value
    is_prose = " " in value[: scheme.start()].strip()
    return _scrub_uris_in(value if is_prose else _split_off_secrets(value)[0])


def scrub(text: str) -> str:
    """Remove the secrets of every URI from a message."""
    return _scrub_uris_in(_mask_remembered(text))


def remember_secrets(*values: object) -> None:
    """Have `scrub` recognise the secrets of those values that are URIs, in each spelling that a library may give."""
    for value in values:
        if isinstance(value, str) and "://" in value:
            for secret in _split_off_secrets(value)[1]:
                encoded = quote(secret, safe="!#$%&'()*+,/:;=?@[]~", errors="replace")
                _remembered.update([secret, repr(secret)[1:-1], encoded, unquote(secret)])


def _split_off_secrets(uri: str) -> tuple[str, list[str]]:
    """Return the URI as it may be shown, and the parts that were taken out."""
    start, _, rest = uri.partition("://")
    scheme = re.split(r"[^\w+]", start)[-1].partition("+")[0].lower()
    user = _user_in(rest, scheme)
    rest = rest.removeprefix(user)
    secrets = [f"/{user}"] if user else []

    if scheme in ("file", "sqlite"):  # in a path on this machine, ? is a wildcard, and # and ; are ordinary characters
        first_field = _NAMED_FIELD.search(rest)
    elif scheme in ("s3", "gs", "gcs"):  # as they are in a bucket's key
        first_field = _QUERY.search(rest)
    else:
        first_field = _FIRST_FIELD.search(rest)
    if not first_field:
        return f"{start}://{rest}", secrets
    kept = []
    for field in _FIELD.findall(rest, first_field.start()):
        if _is_harmless(field):
            kept.append(field[1:])
        elif len(field) > 1:
            secrets.append(field)
    query = "?" + "&".join(kept) if kept else ""
    return f"{start}://{rest[: first_field.start()]}{query}", secrets


def _user_in(rest: str, scheme: str) -> str:
    """Return the `user:password@` with which the text after `://` starts. A password may hold any character."""
    if "@" not in rest:
        return ""
    before = rest[: rest.index("@")]
    if scheme in ("gs", "gcs") and before == "anonymous":  # how Arrow is told to use no credentials
        return ""
    if re.match(r"[^/:]*:\d+[/?]", before) and (scheme in ("http", "https") or _NAMED_FIELD.search(before)):
        return ""  # a host and its port, so the @ is in the path or the query
    if re.match(r"(?!\[)[^/?:]*:.*@", rest, re.DOTALL):
        query = _NAMED_FIELD.search(rest, len(before))
        return rest[: rest.rindex("@", 0, query.start() if query else None) + 1]
    lone_name = re.match(r"[^/?]*@", rest)
    is_container = scheme in ("abfs", "abfss")  # as Azure names it
    return lone_name[0] if lone_name and not is_container else ""


def _is_harmless(field: str) -> bool:
    """Whether a URI's field, given with the separator before it, is known to hold no secret."""
    separator = field[0]
    content = unquote_plus(field[1:])
    name, equals, value = content.partition("=")
    if separator not in "?&" or not equals:
        return False
    if name.lower() in HARMLESS_FIELDS:
        return bool(_PLAIN_VALUE.fullmatch(value))
    return bool(_SCHEMA_OPTION.fullmatch(content))


def _scrub_uris_in(text: str) -> str:
    def scrub_match(match: re.Match[str]) -> str:
        uri = match[0].rstrip(_PUNCTUATION)
        safe_uri = _split_off_secrets(uri)[0]
        safe_uri = re.sub(r"(?<=://)[^/@:]*:[^/]*@", "", safe_uri)  # of a URI within the path, as a proxy takes one
        return safe_uri + match[0][len(uri) :]

    return _URI_IN_TEXT.sub(scrub_match, text) if "://" in text else text


def _mask_remembered(text: str) -> str:
    """Mask each remembered secret, or as much of its start as the text holds."""
    secrets = [secret for secret in tuple(_remembered) if _opening(secret) in text]
    if not secrets:
        return text
    pieces = []
    end = 0
    for match in re.finditer("|".join(re.escape(_opening(secret)) for secret in secrets), text):
        start = match.start()
        is_user = text[start] == "/"
        if start < end or (is_user and not text.endswith((":", ":/"), 0, start)):
            continue
        pieces.append(text[end : start + 1] + ("" if is_user else "***"))
        end = start + max(_common_prefix_length(secret, text[start : start + len(secret)]) for secret in secrets)
    return "".join(pieces) + text[end:]


def _common_prefix_length(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071  these are no paths


def _opening(secret: str) -> str:
    return secret[:_OPENING_CHARACTERS]
