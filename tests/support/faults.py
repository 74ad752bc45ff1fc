"""What the tests of faults share on both backends: ways to damage a run, and what must hold at its end."""

import errno
from contextlib import contextmanager
from pathlib import Path

from ical_ray.io.paths import locate
from ical_ray.runs import checkpoints
from ical_ray.runs.folder import FILES, Run
from tests.support.commands import check_equal, check_tracked_once, wait_until
from tests.support.gate import LAMBDA, STEPS_IN_AN_EPOCH
from tests.support.mounts import mounted

ON_TWO_WORKERS = LAMBDA | {"scaling.workers": 2, "scaling.cpus_per_worker": 1, "scaling.use_gpu": "false"}


def place_of_the_unbroken_run(tmp_path_factory):
    """Return one place for `tickets` on two workers. The first test trains it there, and later ones find it done."""
    return {"storage": tmp_path_factory.getbasetemp() / "two-workers", "name": "unbroken"}


def check_as_if_unbroken(result, unbroken):
    """The run has an unbroken one's result, is in MLflow once, and has left neither a stray file nor its lease."""
    check_equal(result, unbroken)
    check_tracked_once(result)
    folder = Path(result["run_dir"])
    assert sorted(path.name for path in folder.iterdir()) == sorted(FILES)
    assert not list(folder.parent.glob(".lease*"))


def wait_for_checkpoint(keys, epoch):
    """Return the run of the `tickets` job, once the thread that writes its checkpoints has done with this epoch's."""
    run = Run(locate(keys["storage"]) / keys["name"])

    def is_written():
        names = checkpoints.names_in(run.checkpoints)
        return 0 < len(names) <= checkpoints.KEPT and _step_of(names[-1]) == epoch * STEPS_IN_AN_EPOCH

    wait_until(is_written)
    return run


def _step_of(checkpoint):
    return int(Path(checkpoint).stem.removeprefix("step-"))


def cut_newest_checkpoint(run):
    """Leave the folder as a crash may. Returns the checkpoint that is now damaged, and the step of the other."""
    older, newest = sorted(run.checkpoints.local.glob("*.safetensors"))
    newest.write_bytes(newest.read_bytes()[: newest.stat().st_size // 2])
    (run.folder.local / ".0123.staged").write_bytes(b"half")
    return newest, _step_of(older)


def small_disk(mount_point):
    """Give a folder on a disk of 64 MB, for the length of a block."""
    script = f"mount -t tmpfs -o size=64m small '{mount_point}' && echo mounted && exec sleep 1000"
    return mounted(["unshare", "--mount", "--map-root-user", "sh", "-c", script], mount_point, "a mount namespace")


@contextmanager
def filled(disk):
    """Keep the disk full for the length of the block."""
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(2**16))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    yield
    ballast.unlink()
