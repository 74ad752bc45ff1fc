"""Fetches pretrained networks and word vectors. Only the driver does, and it hands them to the workers."""

import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import cache
from pathlib import Path

import torch

from ical_ray.credentials import scrub, scrub_uri
from ical_ray.data.text.vectors import load_vectors
from ical_ray.environment import can_write, forced_attribute, forced_variables, temporary_cache
from ical_ray.errors import JobError
from ical_ray.models.pretrained import Pretrained

Download = Callable[[], Pretrained]
log = logging.getLogger(__name__)


class Downloads:
    """Keeps what it has fetched, so that the jobs of a study share one copy."""

    def __init__(self) -> None:
        self.vectors = cache(load_vectors)
        self._networks: dict[tuple[str, str], Pretrained] = {}

    def network(self, name: str, download: Download, alternative: str, variant: str = "") -> Pretrained:
        """Return the network that `download` fetches. If it fails, the message offers the `alternative` model."""
        if (name, variant) in self._networks:
            return self._networks[name, variant]
        log.info("Loading the pretrained weights of %s", scrub_uri(name))
        try:
            with redirect_stdout(sys.stderr):
                self._networks[name, variant] = _download_to_a_usable_cache(name, download)
        except JobError:
            raise
        except Exception as error:  # each hub client has failures of its own
            cause = scrub(str(error)).strip().partition("\n")[0][:200].rstrip(".")
            raise JobError(
                f"Cannot fetch the pretrained weights of {name} ({cause}). model.name={alternative} needs no download."
            ) from error
        return self._networks[name, variant]


def _download_to_a_usable_cache(name: str, download: Download) -> Pretrained:
    """A cache that is read-only still gives the weights that it has. Others are downloaded to a temporary one."""
    from huggingface_hub import constants

    usual = torch.hub.get_dir() if name.startswith("torchvision:") else constants.HF_HUB_CACHE
    if can_write(Path(usual)):
        return download()
    with suppress(Exception):
        return download()
    folder = temporary_cache()
    with (
        forced_variables(TORCH_HOME=str(folder / "torch"), HF_XET_CACHE=str(folder / "xet")),
        forced_attribute(constants, "HF_HUB_CACHE", str(folder / "hub")),
    ):
        return download()
