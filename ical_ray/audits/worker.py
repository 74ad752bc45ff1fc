"""One worker's part in an audit. The workers train each fold together, and the main one stores its logits.

A fold's model is that of its last epoch, and an ensemble keeps its prior weights. So nothing is chosen by the labels
of the rows that it scores.
"""

import logging
import time

import numpy as np

from ical_ray.audits.folder import Audit, AuditProgress
from ical_ray.config.job import Job
from ical_ray.errors import DivergedError
from ical_ray.pipelines.registry import pipeline_of
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs import checkpoints
from ical_ray.runs.channel import Channel
from ical_ray.runs.folder import Run
from ical_ray.runs.learners import build_learner, build_stage
from ical_ray.runs.trainer import SECONDS_BETWEEN_CHECKPOINTS_OF_A_TRIAL, SECONDS_BETWEEN_REPORTS, write_on_main
from ical_ray.training.group import Group
from ical_ray.training.loop import Hooks, State, fit

log = logging.getLogger(__name__)


def audit_worker(job: Job, data: TrainData, run: Run, group: Group, *, channel: Channel) -> None:
    """Train and score the folds that the audit's folder does not hold yet, and deliver every fold's logits."""
    audit = Audit(run.folder)
    for number in range(len(data.folds)):
        # The main worker decides, since the ranks' views of a network folder may lag each other.
        if group.any(group.is_main and audit.has_finished_fold(number)):
            continue
        try:
            _FoldTrainer(job, data, number, audit, group, channel).train()
        except DivergedError as error:
            advice = "Lower train.learning_rate or loss.lambda, under a new name."
            raise DivergedError(f"Fold {number + 1}: {error} {advice}") from None
    if group.is_main:
        channel.deliver(audit.files_of_folds(len(data.folds)))


class _FoldTrainer:
    def __init__(self, job: Job, data: TrainData, number: int, audit: Audit, group: Group, channel: Channel) -> None:
        self.job = job
        self.data = data.fold(number)
        self.number = number
        self.folds = len(data.folds)
        self.audit = audit
        self.group = group
        self.channel = channel
        self.learner = build_learner(job, self.data, group)
        self.pipeline = pipeline_of(self.data.config, self.data.files)
        self.stages = [build_stage(job, self.data, views, group) for views in self.pipeline.stages(job, self.data)]
        self.writer = checkpoints.CheckpointWriter(audit.checkpoints_of(number))
        self.state = checkpoints.restore(self.writer.folder, self.learner, log.warning)
        self.checkpoint_seconds = 60 * job.train.checkpoint_minutes
        self.first_step = self.state.step
        self.began_at = self.reported_at = self.saved_at = time.monotonic()

    def train(self) -> None:
        if self.group.is_main:  # a short fold is over before its first report is due
            self.channel.report(AuditProgress(self.number + 1, self.folds, self.number / self.folds, None))
        hooks = Hooks(
            validate=dict, report=self.report, checkpoint=lambda _: write_on_main(self.group, self.checkpoint)
        )
        with self.writer:
            fit(
                self.learner,
                self.stages,
                hooks,
                seed=self.job.train.seed,
                select_by="epoch",
                checkpoint_seconds=self.checkpoint_seconds,
                state=self.state,
            )
        logits = self.pipeline.score(self.job, self.learner.model, self.data, self.data.split.val, self.group).logits
        if not np.isfinite(logits).all():
            raise DivergedError("The model's scores are not finite.")
        write_on_main(self.group, lambda: self.audit.finish_fold(self.number, logits))

    def report(self, state: State) -> None:
        now = time.monotonic()
        if not self.group.is_main or now - self.reported_at < SECONDS_BETWEEN_REPORTS:
            return
        steps = sum(stage.steps for stage in self.stages)  # about as many in each fold
        share = (self.number + state.step / steps) / self.folds
        seconds_per_step = (now - self.began_at) / (state.step - self.first_step)
        seconds_left = seconds_per_step * steps * self.folds * (1 - share)
        self.channel.report(AuditProgress(self.number + 1, self.folds, share, seconds_left))
        self.reported_at = now

    def checkpoint(self) -> None:
        if time.monotonic() - self.saved_at >= min(SECONDS_BETWEEN_CHECKPOINTS_OF_A_TRIAL, self.checkpoint_seconds):
            self.writer.save(self.learner, self.state)
            self.saved_at = time.monotonic()
