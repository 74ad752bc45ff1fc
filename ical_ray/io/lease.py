"""One command at a time for each name.

An object store cannot create a file only if it is absent. So each command writes a claim of its own, and holds the name
if it then finds no other. Ages are taken from the storage's clock, so the machines' clocks need not agree.
"""

import fcntl
import hashlib
import json
import logging
import os
import secrets
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ical_ray.errors import IcalError, JobError, TrainingError
from ical_ray.io.storage import Folder
from ical_ray.io.watchdog import watchdog

LAPSE_SECONDS, RENEWAL_SECONDS = 60.0, 3.0
SECONDS_BETWEEN_LOOKS = 0.5
log = logging.getLogger(__name__)


@contextmanager
def leased(storage: Folder, name: str) -> Iterator[None]:
    claim = _Claim(storage, name)
    with _witness(claim.file).open("x") as witness:
        fcntl.flock(witness, fcntl.LOCK_EX)
        try:
            claim.acquire()
            with watchdog(claim.renew, RENEWAL_SECONDS):
                yield
        finally:
            claim.strike(claim.file)


class _Claim:
    def __init__(self, storage: Folder, name: str) -> None:
        self.storage, self.name = storage, name
        self.prefix = f".lease-{hashlib.sha256(name.encode()).hexdigest()[:16]}-"
        self.file = self.prefix + secrets.token_hex(8)

    def acquire(self) -> None:
        first_seen, waits = dict[str, Any](), False
        while True:
            self.write(holds=False)
            if not (rivals := dict(self.rivals())):
                return self.write(holds=True)
            for file, claim in rivals.items():
                lives = _is_alive_here(file) or claim != first_seen.setdefault(file, claim)
                holder = f"process {claim.get('pid')} on {claim.get('host')}"
                if lives and (claim.get("holds") or file < self.file):  # of two that ask at once, one gives way
                    raise JobError(f"{self.name} is in use by {holder}. Wait for it, stop it, or choose another name.")
                if claim.get("holds") and not waits:
                    log.info("%s is held by %s. If that has died, its lease lapses within a minute", self.name, holder)
                    waits = True
            time.sleep(SECONDS_BETWEEN_LOOKS)

    def write(self, holds: bool) -> None:
        claim = {"host": socket.gethostname(), "pid": os.getpid(), "holds": holds, "renewed": time.time()}
        self.storage.write_json(self.file, claim)

    def rivals(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """The other claims, but for those of the dead, which are struck."""
        written = self.storage.times_of(self.prefix)
        now = written.pop(self.file, time.time())
        for file, when in written.items():
            if not (alive := _is_alive_here(file)) and (alive is False or now - when > LAPSE_SECONDS):
                self.strike(file)
                (self.storage / self.name).remove_staged()
                continue
            try:
                yield file, self.storage.read_json(file)
            except (FileNotFoundError, json.JSONDecodeError):  # it is being withdrawn, or will lapse
                yield file, {}

    def renew(self) -> None:
        try:
            if self.storage.has(self.file):
                return self.write(holds=True)
        except IcalError:
            return None  # storage that fails now may be back before the lease lapses
        raise TrainingError(
            f"The lease on {self.name} is gone: another command took the name while this one stood still or was cut "
            "off from the storage."
        )

    def strike(self, file: str) -> None:
        with suppress(OSError, IcalError):
            self.storage.remove(file)
        with suppress(OSError):
            _witness(file).unlink()


def _witness(claim: str) -> Path:
    """A file on the claimant's own machine. It is locked for as long as the claimant lives."""
    return Path(tempfile.gettempdir(), f"ical{claim}")


def _is_alive_here(claim: str) -> bool | None:
    """None if the claimant is on another machine."""
    try:
        with _witness(claim).open() as witness:
            fcntl.flock(witness, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
