"""`ical train`: job → read → prepare → fit → score → run folder → MLflow."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ical_ray.config.given import JobSource, Overrides, given_keys
from ical_ray.config.job import Job, Scaling
from ical_ray.config.keys import nest
from ical_ray.credentials import scrub
from ical_ray.environment import cache_dir
from ical_ray.errors import JobError, TrainingError
from ical_ray.runs.folder import LOG, Run
from ical_ray.runs.progress import Progress
from ical_ray.runs.storage import Folder
from ical_ray.tasks.examples import Examples, assemble
from ical_ray.tracking.mirror import Mirror
from ical_ray.workflows.plan import Plan, make_plan
from ical_ray.workflows.rerun import check_same_data, earlier_run, with_stored_keys
from ical_ray.workflows.watch import watching

log = logging.getLogger(__name__)


def train(
    job: JobSource, overrides: Overrides, show: Callable[[Progress], None] = lambda progress: None
) -> dict[str, Any]:
    keys = given = given_keys(job, overrides)
    if earlier := earlier_run(given):
        keys = with_stored_keys(given, earlier)
    # A finished run that is asked for by its name alone needs no data: that may be on another machine.
    if not (earlier and earlier.finished) or any(key.startswith(("data.", "model.vectors")) for key in given):
        plan = make_plan(keys)
        if earlier:
            check_same_data(earlier, keys, plan.describe_data())
    if earlier and earlier.finished:
        log.info("%s has already finished", keys["name"])
        return _finish(Mirror(Job.model_validate(nest(keys)), earlier))
    return _finish(_run_on_ray(plan, show))


def _run_on_ray(plan: Plan, show: Callable[[Progress], None]) -> Mirror:
    from ical_ray.cluster.connect import connected, is_embedded  # a job that is refused need not wait for Ray's import
    from ical_ray.cluster.prepare import prepare
    from ical_ray.cluster.resources import live_nodes, place

    job, storage, embedded = plan.job, Folder(plan.job.storage), is_embedded()
    run = Run(storage / job.name)
    _announce(plan, run)
    log.info("Starting an embedded Ray" if embedded else "Joining the Ray cluster")
    with _log_file(run) as log_file, connected(log_file):
        placement = place(job.scaling, live_nodes(), embedded)
        job = job.model_copy(update={"scaling": Scaling(**asdict(placement))})
        prepared = prepare(plan.corpus, plan.draft, storage, frozen=job.model.freeze, use_gpu=placement.use_gpu)
        examples = assemble(plan.draft, plan.corpus, prepared, plan.split, plan.vectors)
        _report_coverage(examples)
        run.begin(job, plan.describe_data() | {"vector_coverage": examples.vector_coverage})
        log.info("Training on %s", placement)
        mirror = Mirror(job, run)
        with _recording_failure(mirror), watching(run, mirror, show):
            from ical_ray.cluster.fit import fit

            fit(job, examples, run, placement)
    return mirror


def _announce(plan: Plan, run: Run) -> None:
    job, split = plan.job, plan.split
    penalty = f", λ = {job.loss.ical_lambda:g}" if job.loss.ical_lambda else ""
    log.info(
        "%s %s: %s with %s%s", "Resuming" if run.started else "Run", job.name, job.model.name, job.loss.name, penalty
    )
    sizes = (f"{len(rows):,}" for rows in (plan.corpus.classes, split.train, split.val, split.test))
    log.info("%s classes; %s training, %s validation and %s test rows", *sizes)


def _report_coverage(examples: Examples) -> None:
    if coverage := examples.vector_coverage:
        if not coverage["words"]:
            raise JobError(
                "model.vectors holds none of the training rows' words. Check the vectors' language and case."
            )
        level = logging.WARNING if coverage["tokens"] < 0.5 else logging.INFO
        log.log(
            level,
            "The vectors cover %.1f%% of the training words and %.1f%% of their occurrences",
            100 * coverage["words"],
            100 * coverage["tokens"],
        )


@contextmanager
def _log_file(run: Run) -> Iterator[Path]:
    """Where Ray's output goes: the run folder, by way of this machine's cache if the folder is remote."""
    path = (run.folder.local or cache_dir() / "logs" / run.folder.path().rpartition("/")[2]) / LOG
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    except OSError as error:
        raise JobError(f"storage: cannot write to {path.parent}: {error.strerror}. Choose another folder.") from None
    try:
        yield path
    except JobError:
        if not run.started:  # a refused job leaves nothing behind
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()
        raise
    except TrainingError as error:
        raise type(error)(f"{error}\nRay's output is in {path}") from error.__cause__
    finally:
        if run.folder.local is None and run.started:
            run.folder.write(LOG, path.read_bytes())


@contextmanager
def _recording_failure(mirror: Mirror) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        mirror.sync("KILLED")
        log.warning("Interrupted. To resume, repeat the command with name=%s", mirror.job.name)
        raise
    except Exception:
        mirror.sync("FAILED")
        raise


def _finish(mirror: Mirror) -> dict[str, Any]:
    run = mirror.run
    run.checkpoints.remove_all()
    return run.result() | {
        "vector_coverage": run.record()["data"]["vector_coverage"],
        "name": mirror.job.name,
        "run_dir": str(run.folder),
        "report": None,
        "run_id": mirror.sync("FINISHED"),
        "tracking_uri": scrub(mirror.uri),
        "model_uri": None,
    }
