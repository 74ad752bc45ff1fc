"""A study whose name this command holds. Nobody else writes its trials' records, so none is read from storage twice."""

import threading
from functools import cached_property
from typing import Any

from ical_ray.io.paths import Location
from ical_ray.studies.folder import Study, TrialRun

_RECORD_SUFFIXES = (".json", ".yaml")


class HeldStudy(Study):
    def __init__(self, folder: Location) -> None:
        super().__init__(folder)
        self._trials = {number: _HeldTrial(self.trial_folder(number)) for number in super().trial_numbers()}

    def trial(self, number: int | str) -> TrialRun:
        new_trial = _HeldTrial(self.trial_folder(int(number)), is_new=True)
        return self._trials.setdefault(int(number), new_trial)

    def trial_numbers(self) -> list[int]:
        return sorted(self._trials.copy())  # another thread may add one meanwhile


class _HeldTrial(TrialRun):
    """Lists its folder once, and keeps each record that it reads or writes."""

    def __init__(self, folder: Location, is_new: bool = False) -> None:
        super().__init__(folder)
        self._is_new = is_new
        self._records: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the plain folder."""
        return TrialRun, (self.folder,)

    @cached_property
    def _names(self) -> set[str]:
        return set() if self._is_new else set(self.folder.names())

    def has(self, name: str) -> bool:
        with self._lock:
            return name in self._names

    def read(self, name: str) -> bytes:
        if not name.endswith(_RECORD_SUFFIXES):
            return super().read(name)
        if name not in self._records:
            self._records.setdefault(name, super().read(name))  # what was written meanwhile is newer
        return self._records[name]

    def write(self, name: str, content: bytes) -> None:
        super().write(name, content)
        if name.endswith(_RECORD_SUFFIXES):
            self._records[name] = content
        with self._lock:
            self._names.add(name)

    def remove(self, name: str) -> None:
        if self.has(name):
            with self._lock:
                self._names.discard(name)
            super().remove(name)
            self._records.pop(name, None)
