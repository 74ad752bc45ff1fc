"""What passes between a run's main worker and the driver: progress, the request to stop, and the result.

None of it goes through the storage. A bucket would make the loop wait for each write, and NFS hides a file for up to a
minute from a machine that has asked for it too early.
"""

from typing import Any

Files = dict[str, bytes]  # by their paths below the run folder


class Channel:
    """Holds the latest message of each kind. This one serves a worker in the driver's own process."""

    def __init__(self) -> None:
        self._messages: dict[str, Any] = {}

    # The main worker's end

    def report(self, progress: Any) -> None:
        self._put("progress", progress, waits=False)

    def is_told_to_stop(self) -> bool:
        return bool(self._get("stop"))

    def deliver(self, files: Files) -> None:
        self._put("files", files, waits=True)

    # The driver's end

    def progress(self) -> Any:
        """Return the worker's last report, or None before its first."""
        return self._get("progress")

    def tell_to_stop(self) -> None:
        """Make the workers end after the epoch under way, as if it were the last."""
        self._put("stop", True, waits=True)

    def close(self) -> Files | None:
        """Forget the messages, and return the files if the worker has delivered them."""
        files = self._get("files")
        self._clear()
        return files

    # For a subclass that crosses processes

    def _put(self, kind: str, message: Any, waits: bool) -> None:
        """Send a message. If it `waits`, the other end can read the message once this returns."""
        self._messages[kind] = message

    def _get(self, kind: str) -> Any:
        return self._messages.get(kind)

    def _clear(self) -> None:
        self._messages.clear()
