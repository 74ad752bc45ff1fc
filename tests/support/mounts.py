"""Mounts in a namespace of their own. Every process reaches them through /proc, and they end with their holder."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def mounted(command, mount_point, needs):
    """Give the mount's path. The command runs `unshare`, mounts, prints a line, and lives on."""
    mount_point.mkdir()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as holder:
        try:
            if not holder.stdout.readline():
                pytest.skip(f"needs {needs}")
            yield Path(f"/proc/{holder.pid}/root{mount_point}")
        finally:
            holder.kill()
