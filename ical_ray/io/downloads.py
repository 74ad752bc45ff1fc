"""Files fetched once, checked against their checksums, and kept in this machine's cache."""

import logging
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from ical_ray.credentials import remember_secrets, scrub_uri
from ical_ray.environment import cache_dir
from ical_ray.errors import JobError

log = logging.getLogger(__name__)


def fetch(url: str, sha256: str, cached_as: str, remedy: str) -> Path:
    """Download a file unless it is cached, and return its path. `remedy` ends the message of any error."""
    import pooch  # a served model has no need of it

    remember_secrets(url)  # a mirror's URL may hold a password or a token
    path = cache_dir(f"downloads/{cached_as}")
    if not path.exists():
        log.info("Downloading %s", scrub_uri(url))
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", fname=path.name, path=path.parent))
    except OSError as error:
        raise JobError(f"Cannot download {url} ({type(error).__name__}). {remedy}") from error
    except ValueError as error:
        raise JobError(f"{url} does not have the expected checksum, and was discarded. {remedy}") from error


@contextmanager
def torchvision_download(name: str) -> Iterator[None]:
    """Wrap torchvision's download of a dataset: keep its progress off stdout, and turn its errors into `JobError`."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (OSError, RuntimeError, tarfile.TarError) as error:
        cause = " ".join(str(error).split())
        raise JobError(
            f"Cannot download {name} ({cause}). Fetch it yourself, and pass its folder as data.path."
        ) from None
