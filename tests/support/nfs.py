"""A real mount that is slow and remembers absence, as NFS does with its default options (`lookupcache` in nfs(5)).

It is stricter than NFS. Each process counts as a machine of its own, and a name that it has found absent stays hidden
from it for good, unless it makes that name itself. Listing a folder gives what is there, as after NFS's `opendir`.
"""

import errno
import os
import re
import sys
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

from tests.support.mounts import mounted

SECONDS_FOR_A_REQUEST = 0.005
STAT_FIELDS = ("st_mode", "st_nlink", "st_uid", "st_gid", "st_size", "st_atime", "st_mtime", "st_ctime")


def nfs_mount(folder):
    """Give the mount's path, for the length of a block."""
    exported, mount_point = folder / "exported", folder / "mounted"
    exported.mkdir()
    server = ["env", f"--chdir={Path(__file__).parents[2]}", sys.executable, "-m", __name__, exported, mount_point]
    return mounted(["unshare", "--mount", *server], mount_point, "root, /dev/fuse and libfuse")


@cache
def _process_of(thread):
    return re.search(r"Tgid:\s+(\d+)", Path(f"/proc/{thread}/status").read_text())[1]


def _serve(exported, mount_point):
    import mfusepy

    absent_by_process = defaultdict(set)

    def absent():
        return absent_by_process[_process_of(mfusepy.fuse_get_context()[2])]

    def on_server(path):
        time.sleep(SECONDS_FOR_A_REQUEST)
        return exported + path

    class Client(mfusepy.Operations):
        use_ns = True

        def init(self, path):
            print("mounted", flush=True)

        def getattr(self, path, fh=None):
            if path not in absent():
                with suppress(FileNotFoundError):
                    stat = os.lstat(exported + path)
                    return {name: getattr(stat, f"{name}_ns", None) or getattr(stat, name) for name in STAT_FIELDS}
            absent().add(path)
            raise mfusepy.FuseOSError(errno.ENOENT)

        def readdir(self, path, fh):
            return [".", "..", *(entry.name for entry in Path(on_server(path)).iterdir())]

        def mkdir(self, path, mode):
            absent().discard(path)
            Path(on_server(path)).mkdir(mode)

        def create(self, path, mode, fi=None):
            absent().discard(path)
            return os.open(on_server(path), os.O_RDWR | os.O_CREAT, mode)

        def rename(self, old, new):
            absent().discard(new)
            Path(on_server(old)).replace(exported + new)

        def unlink(self, path):
            Path(on_server(path)).unlink()

        def rmdir(self, path):
            Path(on_server(path)).rmdir()

        def open(self, path, flags):
            return os.open(on_server(path), flags)

        def read(self, path, size, offset, fh):
            return os.pread(fh, size, offset)

        def write(self, path, data, offset, fh):
            return os.pwrite(fh, data, offset)

        def truncate(self, path, length, fh=None):
            os.truncate(exported + path, length)

        def release(self, path, fh):
            os.close(fh)

    # The kernel's own cache is shared by all processes, so it is turned off.
    mfusepy.FUSE(Client(), mount_point, foreground=True, attr_timeout=0, entry_timeout=0, negative_timeout=0)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
