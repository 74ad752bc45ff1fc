"""Whether a tracker answers at all. MLflow's own client takes minutes to give up on one that does not."""

import socket
from urllib.parse import urlsplit

from ical_ray.credentials import scrub_uri
from ical_ray.tracking.uri import DATABASE_PORTS, scheme_of

SECONDS_TO_ANSWER = 4.0
_GATEWAY_ERRORS = (502, 503, 504)


def check_reachable(uri: str, was_reachable: bool) -> None:
    """Raise an OSError, with a few words of cause, unless the tracker's server or database answers."""
    scheme = scheme_of(uri)
    if scheme in ("http", "https"):
        _check_server(uri)
        return
    if was_reachable and scheme == "mysql":
        return  # it bars a host that hangs up a hundred times
    parts = urlsplit(scrub_uri(uri))  # a / or # in the password would have part of it taken for the port
    if parts.hostname and scheme in DATABASE_PORTS:
        port = parts.port or DATABASE_PORTS[scheme]
        socket.create_connection((parts.hostname, port), SECONDS_TO_ANSWER).close()


def _check_server(uri: str) -> None:
    import requests

    try:
        response = requests.get(f"{uri.rstrip('/')}/health", timeout=SECONDS_TO_ANSWER, allow_redirects=False)
    except requests.exceptions.SSLError:  # something is there, and MLflow has certificate settings of its own
        return
    except requests.Timeout:
        raise ConnectionError(f"no answer in {SECONDS_TO_ANSWER:g} s") from None
    except requests.ConnectionError:
        raise ConnectionError("no connection") from None
    except ValueError:  # its text would quote a part of the address
        raise ConnectionError("not a valid address; percent-encode any password in it") from None
    if response.status_code in _GATEWAY_ERRORS:
        raise ConnectionError(f"HTTP status {response.status_code}")
