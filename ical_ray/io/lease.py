"""A lease on a run's name, so that one command at a time works under it.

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
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

from pyarrow import fs

from ical_ray.errors import IcalError, JobError, MissingFileError, TrainingError
from ical_ray.io.paths import Location
from ical_ray.io.watchdog import watchdog

LAPSE_SECONDS = 60.0
RENEWAL_SECONDS = 3.0
SECONDS_BETWEEN_LOOKS = 0.5
log = logging.getLogger(__name__)


class Claim(TypedDict, total=False):
    """The content of a claim's file. One that cannot be read is empty."""

    host: str
    pid: int
    holds: bool  # or else it only asks
    renewed: float


@contextmanager
def leased(storage: Location, name: str) -> Iterator[None]:
    """Hold the name for the length of the block, or refuse it if a living command holds it."""
    lease = _Lease(storage, name)
    with _lock_file(lease.file).open("x") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            lease.acquire()
            with watchdog(lease.renew, RENEWAL_SECONDS):
                yield
        finally:
            lease.remove_claim(lease.file)


def is_leased(name: str, entries: Mapping[str, fs.FileInfo]) -> bool:
    """Whether a living command claims the name, given the storage's entries by their names.

    It writes no claim, so it cannot read the storage's clock, and takes this machine's for it.
    """
    prefix = _prefix_of(name)
    for file, entry in entries.items():
        if file.startswith(prefix):
            is_alive = _is_alive_here(file)
            has_lapsed = time.time() - (entry.mtime_ns or 0) / 1e9 > LAPSE_SECONDS
            if is_alive or (is_alive is None and not has_lapsed):
                return True
    return False


def _prefix_of(name: str) -> str:
    return f".lease-{hashlib.sha256(name.encode()).hexdigest()[:16]}-"


class _Lease:
    def __init__(self, storage: Location, name: str) -> None:
        self.storage = storage
        self.name = name
        self.prefix = _prefix_of(name)
        self.file = self.prefix + secrets.token_hex(8)

    def acquire(self) -> None:
        """Wait until no other claim is left, and take the name."""
        first_seen: dict[str, Claim] = {}
        has_announced_wait = False
        while True:
            self.write_claim(holds=False)
            rivals = self.rival_claims()
            if not rivals:
                self.write_claim(holds=True)
                return
            for file, claim in rivals.items():
                first_seen.setdefault(file, claim)
                was_renewed = claim != first_seen[file]
                is_alive = was_renewed or _is_alive_here(file)
                # Of two commands that ask at once, the one whose file sorts first wins.
                has_priority = claim.get("holds") or file < self.file
                holder = f"process {claim.get('pid')} on {claim.get('host')}"
                if is_alive and has_priority:
                    raise JobError(f"{self.name} is in use by {holder}. Wait for it, stop it, or choose another name.")
                if claim.get("holds") and not has_announced_wait:
                    log.info("%s is held by %s. If that has died, its lease lapses within a minute", self.name, holder)
                    has_announced_wait = True
            time.sleep(SECONDS_BETWEEN_LOOKS)

    def write_claim(self, holds: bool) -> None:
        claim = Claim(host=socket.gethostname(), pid=os.getpid(), holds=holds, renewed=time.time())
        (self.storage / self.file).write_json(claim)

    def rival_claims(self) -> dict[str, Claim]:
        """Return the other commands' claims by their files. Those of dead commands are removed instead."""
        entries = [entry for entry in self.storage.file_entries() if entry.base_name.startswith(self.prefix)]
        written_at = {entry.base_name: entry.mtime_ns / 1e9 for entry in entries}
        now = written_at.pop(self.file, time.time())
        claims: dict[str, Claim] = {}
        for file, when in written_at.items():
            is_alive = _is_alive_here(file)
            has_lapsed = is_alive is None and now - when > LAPSE_SECONDS
            if is_alive is False or has_lapsed:
                self.remove_claim(file)
                (self.storage / self.name).remove_staged()
                continue
            try:
                claims[file] = (self.storage / file).read_json()
            except (MissingFileError, json.JSONDecodeError):  # it is being withdrawn, or will lapse
                claims[file] = {}
        return claims

    def renew(self) -> None:
        """Write the claim again. Raises if another command has removed it."""
        # Storage that fails now may be back before the lease lapses.
        is_lost = False
        with suppress(IcalError):
            is_lost = not (self.storage / self.file).exists()
            if not is_lost:
                self.write_claim(holds=True)
        if is_lost:
            raise TrainingError(
                f"The lease on {self.name} is gone: another command took the name while this one stood still or was "
                "cut off from the storage."
            )

    def remove_claim(self, file: str) -> None:
        with suppress(OSError, IcalError):
            (self.storage / file).remove()
        with suppress(OSError):
            _lock_file(file).unlink()


def _lock_file(claim: str) -> Path:
    """Return a file on the claimant's own machine, which is locked for as long as the claimant lives."""
    return Path(tempfile.gettempdir(), f"ical{claim}")


def _is_alive_here(claim: str) -> bool | None:
    """Whether the claimant's process lives. None if it is on another machine."""
    try:
        with _lock_file(claim).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
