"""Bounds the pixels that are being decoded at once, so that their memory does not grow with the number of cores."""

import fcntl
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from PIL import Image

from ical_ray.config.limits import MAX_PIXELS

HUGE_PIXELS = 64_000_000  # above most cameras', so that photographs are decoded on every core
# glibc returns a block this large to the system. Pillow's usual 16 MB ones would stay with each thread that used them.
BLOCK_BYTES = 2**26


class PixelBudget:
    """A process's threads share `pixels`. For a huge image, a machine's processes take turns as well."""

    def __init__(self, pixels: int = MAX_PIXELS, huge: int = HUGE_PIXELS) -> None:
        self.pixels = pixels
        self.huge = huge
        self.held = 0
        self.changed = threading.Condition()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        """Wait until there is room for an image of this size, and keep it for the length of the block."""
        with self.changed:
            self.changed.wait_for(lambda: not self.held or self.held + pixels <= self.pixels)
            self.held += pixels
        if Image.core.get_block_size() < BLOCK_BYTES:
            Image.core.set_block_size(BLOCK_BYTES)
        try:
            with ExitStack() as stack:
                if pixels > self.huge:
                    _wait_for_other_processes(stack)
                yield
        finally:
            with self.changed:
                self.held -= pixels
                self.changed.notify_all()


def _wait_for_other_processes(stack: ExitStack) -> None:
    """Take a lock that lasts as long as the stack, or the process. Where none can be had, go on without."""
    with suppress(OSError):
        path = Path(tempfile.gettempdir(), f"ical-ray-{os.getuid()}-decoding.lock")
        fcntl.flock(stack.enter_context(path.open("ab")), fcntl.LOCK_EX)
