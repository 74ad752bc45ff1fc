"""A run that is trained for its model alone. It has no report and no MLflow run, and only the cache outlasts it."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ical_ray.backends.choice import backend_for_training
from ical_ray.backends.torch_state import default_torch_state
from ical_ray.config.keys import Keys
from ical_ray.data.warning_log import announce, announcing_once
from ical_ray.io.paths import locate
from ical_ray.runs.folder import Run
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.receiver import Receiver
from ical_ray.runs.resolved_job import ResolvedJob, resolve_job
from ical_ray.runs.trainer import train_worker
from ical_ray.workflows.train import ProgressFollower, Show
from ical_ray.workflows.watch import following


@contextmanager
def temporary_run(keys: Keys, show: Show) -> Iterator[Run]:
    """Train as `ical train` does, and give the finished run for the length of the block."""
    with default_torch_state():  # it builds the network, and loads its pretrained weights
        resolved = resolve_job(keys)
    # In the storage, since workers on other nodes write to it. A hidden name can be no run's.
    run = Run(locate(resolved.job.storage) / f".fit-{secrets.token_hex(8)}")
    try:
        with announcing_once():
            # Those about the rows bear on the run's own scores, which nobody sees.
            announce([*resolved.warnings.of_reading, *resolved.warnings.of_inputs])
            _fit(resolved, run, show)
            announce(warning for warning in run.warnings() if warning not in resolved.warnings.of_rows)
        yield run
    finally:
        run.folder.remove_all()


def _fit(resolved: ResolvedJob, run: Run, show: Show) -> None:
    storage = locate(resolved.job.storage)
    preprocessor = Preprocessor(storage)
    backend = backend_for_training(resolved, preprocessor)
    with tempfile.TemporaryDirectory(prefix="ical-") as scratch, backend.running(Path(scratch, "fit.log")):
        placement = backend.place(resolved.job.scaling, storage)
        job = placement.applied_to(resolved.job)
        with backend.keeping_room(placement, job.scaling):
            data = preprocessor.train_data(resolved, backend, placement.use_gpu)
        run.begin(job, resolved.describe_data(data.vector_coverage), backend=backend.name)
        receiver = Receiver(run, backend.open_channel())
        with following(ProgressFollower(receiver, show)), receiver, backend.keeping_room(placement, job.scaling):
            backend.fit(job, data, run, placement, partial(train_worker, channel=receiver.channel))
