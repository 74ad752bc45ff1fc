"""Keeps the secrets in URIs out of what is stored and shown."""

import re

_USER = re.compile(
    r"""(?<=://)
    (?! (?:(?<=http://)|(?<=https://)) [^/\s:@]* :\d+ [/?] )  # host:5000/, after which an @ is no one's password
    (?: [^/\s:]* : \S* | (?<!abfs://)(?<!abfss://) [^/?\s]* ) @  # in Azure's URIs, a lone name is the container
    """,
    re.VERBOSE,
)
_FIELD = re.compile(r"(?i)(?<=[?&])[\w-]*(?:password|passwd|pwd|secret|token|key|sig|credential|odbc)[\w-]*=[^&\s]*&?")


def scrub(text: str) -> str:
    """`text` without the user name, password and secret query fields of any URI in it."""
    return _FIELD.sub("", _USER.sub("", text)) if "://" in text else text
