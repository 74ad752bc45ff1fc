"""Asks and downloads from the Hugging Face hub within a time limit, for work that can do without a model."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from ical_ray.errors import JobError

SECONDS_FOR_AN_ANSWER = 8.0
WEIGHTS = "model.safetensors"
SMALL_FILES = (".json", ".txt", ".model")  # the configuration and the tokenizer
Result = TypeVar("Result")
log = logging.getLogger(__name__)


def answers(repository: str) -> bool:
    """Whether the repository can be downloaded. Out of reach, the hub's client would retry for minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        _within(SECONDS_FOR_AN_ANSWER, lambda: get_hf_file_metadata(hf_hub_url(repository, "config.json")), "no answer")
    except JobError:
        return False
    return True


def download_file(repository: str, name: str) -> Path | None:
    """Put one file in the hub's cache and return where it lies, or None if the repository has no such file."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError

    try:
        return Path(hf_hub_download(repository, name))
    except RemoteEntryNotFoundError:
        return None
    except LocalEntryNotFoundError as error:
        # A mirror's 404 may lack the hub's own error code, and the client then reports a failed connection.
        cause = error.__cause__
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code == HTTPStatus.NOT_FOUND:
            was_redirected = not cause.response.url.path.endswith(f"/{name}")  # and so the file exists
            if not was_redirected:
                return None
        raise


def download_model(repository: str, seconds: float) -> None:
    """Put the repository's model in the hub's cache, unless it is there. Raises `JobError` if that takes too long."""
    from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

    if isinstance(try_to_load_from_cache(repository, WEIGHTS), str):
        return
    if not answers(repository):
        raise JobError("it cannot be downloaded (the hub does not answer)")

    def download() -> None:
        names = [file.rfilename for file in model_info(repository).siblings or []]
        small_files = [name for name in names if name.endswith(SMALL_FILES)]
        for name in [*small_files, WEIGHTS]:  # the weights come last, so that they mark the model as complete
            hf_hub_download(repository, name)

    log.info("Downloading %s", repository)
    _within(seconds, download, "that takes too long")


def _within(seconds: float, work: Callable[[], Result], if_late: str) -> Result:
    """Return the work's result. Its thread can be left behind, since the hub's client retries for minutes."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # the client has failures of many kinds
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(max(seconds, 0))
    if not future.done():
        raise JobError(f"it cannot be downloaded ({if_late})")
    error = future.exception()
    if error:
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise JobError(f"it cannot be downloaded ({cause})") from error
    return future.result()
