"""`ical audit`: score every row out of fold, and hand over the suspect labels and the classes to merge."""

import logging
import os
from collections.abc import Callable
from functools import partial

from ical_ray.audits.findings import data_warnings, findings_of, suspects_table
from ical_ray.audits.folder import Audit, AuditProgress
from ical_ray.audits.folds import job_of_a_fold, resolve_audit
from ical_ray.audits.records import AuditFindings, AuditResult
from ical_ray.audits.worker import audit_worker
from ical_ray.backends.choice import backend_for_training, warn_if_workers_will_not_pay
from ical_ray.backends.torch_state import default_torch_state
from ical_ray.config.defaults import fresh_name, storage_of
from ical_ray.config.given import JobSource, Overrides, given_keys, keys_for
from ical_ray.config.keys import Keys, keys_marked, keys_of, merged, one_job, without_none
from ical_ray.config.marks import Mark
from ical_ray.credentials import scrub, scrub_uri
from ical_ray.data.warning_log import announce, announcing_once
from ical_ray.errors import JobError
from ical_ray.io.frames import names_a_frame
from ical_ray.io.outputs import check_target, whole_file, would_change
from ical_ray.io.paths import Location, locate
from ical_ray.io.writers import writer_for
from ical_ray.report.formatting import counted
from ical_ray.report.of_audit import write_audit_report
from ical_ray.runs.channel import Channel, Files
from ical_ray.runs.folder import FILES
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.tracking.logger import AuditLogger
from ical_ray.workflows.claims import claimed
from ical_ray.workflows.rerun import (
    check_code_is_named,
    check_same_data,
    earlier_audit,
    implied_by_its_folder,
    names_data,
    refuse,
    with_stored_keys,
)
from ical_ray.workflows.watch import running, watching

Show = Callable[[AuditProgress], None]
_INPUT_KEYS = (*keys_marked(Mark.DATA_FILES), *keys_marked(Mark.MODEL_FILES))
log = logging.getLogger(__name__)


def audit(
    job: JobSource,
    overrides: Overrides,
    output: str | os.PathLike[str] | None = None,
    show: Show = lambda progress: None,
) -> AuditResult:
    override_keys = given_keys(None, overrides)
    given = one_job(keys_for("audit", merged(given_keys(job), override_keys)))
    given = implied_by_its_folder(job, override_keys) | given
    with claimed(given) as claim, announcing_once():
        earlier = earlier_audit(given)
        keys = with_stored_keys(given, earlier) if earlier else without_none(given)
        keys = {"name": fresh_name(keys, "audit"), "storage": storage_of(given)} | keys
        folder = Audit(locate(keys["storage"]) / keys["name"])
        if output:
            _check_output(locate(output), keys, folder)
        if earlier and earlier.finished:
            _check_repeat(given, keys, earlier)
            logger = AuditLogger(keys, folder)
        else:
            resolved = _resolve(given, keys, earlier)
            claim(keys["name"])
            logger = _run(resolved, folder, show)
        return _hand_over(logger, output)


def _resolve(given: Keys, keys: Keys, earlier: Audit | None) -> ResolvedJob:
    check_code_is_named(given, keys)
    with default_torch_state():  # it builds the network, and loads its pretrained weights
        resolved = resolve_audit(keys)
    if earlier:
        check_same_data(earlier, keys, [earlier.record()["data"]], [resolved.data_facts()])
    return resolved


def _check_repeat(given: Keys, keys: Keys, finished: Audit) -> None:
    """Refuse to give old findings for other data or other ids. The data is read only if the command names it."""
    id_column = finished.keys().get("data.id_column")
    if keys.get("data.id_column") != id_column:
        refuse(finished, [f"data.id_column is {id_column or 'unset'} there and {keys['data.id_column']} here"])
    if names_data(given):
        _resolve(given, keys, finished)
    log.info("%s has already finished", keys["name"])


def _run(resolved: ResolvedJob, folder: Audit, show: Show) -> AuditLogger:
    job = resolved.job
    storage = locate(job.storage)
    _announce_job(resolved, folder)
    logger = AuditLogger(keys_of(job), folder)
    preprocessor = Preprocessor(storage)
    backend = backend_for_training(resolved, preprocessor)
    with running(backend, folder, logger):
        placement = backend.place(job.scaling, storage)
        warn_if_workers_will_not_pay(resolved, placement)
        job = placement.applied_to(job)
        logger.keys = keys_of(job)
        data = preprocessor.train_data(resolved, backend, placement.use_gpu)
        folder.begin_audit(job, resolved.data_facts(), backend.name)
        log.info("Training on %s", placement)
        channel = backend.open_channel()
        worker = partial(audit_worker, channel=channel)
        with watching(logger, lambda: _show_progress(channel, show)):
            with backend.keeping_room(placement, job.scaling):
                backend.fit(placement.applied_to(job_of_a_fold(resolved)), data, folder, placement, worker)
            _conclude(resolved, folder, channel.close() or {})
    return logger


def _announce_job(resolved: ResolvedJob, folder: Audit) -> None:
    job = resolved.job
    dataset = resolved.dataset
    log.info("%s %s: %s with %s", "Resuming" if folder.started else "Audit", job.name, job.model.name, job.loss.name)
    epochs = counted(job_of_a_fold(resolved).epochs, "epoch")
    sizes = f"{len(dataset.classes):,} classes; {len(dataset.labels):,} rows"
    log.info("%s, in %d folds of %s each", sizes, len(resolved.folds), epochs)
    announce(data_warnings(resolved))


def _show_progress(channel: Channel, show: Show) -> None:
    progress = channel.progress()
    if progress:
        show(progress)


def _conclude(resolved: ResolvedJob, folder: Audit, files_of_folds: Files) -> None:
    logits = folder.out_of_fold_logits(files_of_folds, resolved.folds, len(resolved.dataset.classes))
    findings, rows = findings_of(resolved, logits)
    write_audit_report(folder, findings, resolved, rows)
    folder.write_findings(findings)


def _hand_over(logger: AuditLogger, output: str | os.PathLike[str] | None) -> AuditResult:
    """Tidy a finished audit's folder, bring MLflow up to date, and write the suspects where they are wanted."""
    folder = logger.audit
    findings = folder.findings()
    announce(findings["warnings"])
    folder.checkpoints.remove_all()
    run_id = logger.sync("FINISHED")
    if output:
        _write_output(locate(output), findings, logger.keys["name"])
    return AuditResult(
        **findings,
        output=scrub_uri(os.fspath(output)) if output else None,
        backend=folder.record()["backend"],
        name=logger.keys["name"],
        run_dir=folder.folder.uri,
        report=folder.report,
        run_id=run_id,
        tracking_uri=scrub(logger.uri),
    )


def _check_output(target: Location, keys: Keys, folder: Audit) -> None:
    """Refuse a file that cannot be written, or that the job reads now or would read the next time."""
    writer_for(target.name)
    check_target(target)
    for key in _INPUT_KEYS:
        if keys.get(key) and not names_a_frame(keys[key]) and would_change(target, locate(keys[key])):
            raise JobError(f"--output {target} would change {key}={scrub_uri(keys[key])}. Choose a file outside it.")
    if any(would_change(target, folder.folder / name) for name in FILES):
        raise JobError(f"--output would overwrite the audit's own {target}. Choose another file.")


def _write_output(target: Location, findings: AuditFindings, name: str) -> None:
    table = suspects_table(findings)
    try:
        with whole_file(target) as file:
            writer_for(target.name)([table], table.schema, file)
    except JobError as error:
        raise JobError(f"{error} The audit is stored: repeat the command with name={name}") from None
