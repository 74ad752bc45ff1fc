"""One worker's part in a run: resume, train, score, and hand the result to the driver. Every backend runs this."""

import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch

from ical_ray.config.job import Job
from ical_ray.errors import DiskFullError, DivergedError
from ical_ray.io.paths import json_bytes
from ical_ray.pipelines.outputs import ModelOutputs
from ical_ray.pipelines.reference import Reference
from ical_ray.pipelines.registry import pipeline_of
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs import checkpoints, prediction_file
from ical_ray.runs.channel import Channel, Files
from ical_ray.runs.folder import HISTORY, PREDICTIONS, REFERENCE, RESULT, SNAPSHOTS, Run, files_of_a_model
from ical_ray.runs.folds import Folds, predicted_out_of_fold
from ical_ray.runs.learners import build_learner, build_stage
from ical_ray.runs.progress import Progress
from ical_ray.runs.records import CrossValidated, RunResult
from ical_ray.runs.validation import HeldOutRows, Validation, epoch_tolerance, is_ensemble
from ical_ray.tasks.base import Task
from ical_ray.tasks.records import EpochRecord
from ical_ray.tasks.registry import task_of
from ical_ray.training.group import Group
from ical_ray.training.loop import Hooks, State, fit

SECONDS_BETWEEN_REPORTS = 0.5
SECONDS_BETWEEN_CHECKPOINTS_OF_A_TRIAL = 30.0  # with short epochs, one for each would cost more than it saves
CLOSEST_PAIRS = 3
OnEpoch = Callable[[Sequence[EpochRecord]], None]
Worker = Callable[[Job, TrainData, Run, Group], None]  # what a backend calls on each rank


def train_worker(
    job: Job, data: TrainData, run: Run, group: Group, *, channel: Channel, on_epoch: OnEpoch = lambda history: None
) -> None:
    """Take the run from its newest checkpoint to its end, and deliver its files on the channel.

    `on_epoch` is called between two epochs, and may lead to the run being told to stop.
    """
    try:
        trainer = _Trainer(job, data, run, group, channel, on_epoch)
        with trainer.writer:
            trainer.train()
    except DivergedError as error:
        raise DivergedError(f"{error} Lower train.learning_rate or loss.lambda, under a new name.") from None


class _Trainer:
    """Connects the loop to a pipeline, a task, the checkpoints and the driver. Only the main worker reports."""

    def __init__(self, job: Job, data: TrainData, run: Run, group: Group, channel: Channel, on_epoch: OnEpoch) -> None:
        self.job = job
        self.data = data
        self.run = run
        self.group = group
        self.channel = channel
        self.on_epoch = on_epoch
        self.task = task_of(data.config)
        self.val_labels = data.labels[data.split.val]

        self.learner = build_learner(job, data, group)
        self.pipeline = pipeline_of(data.config, data.files)
        self.stages = [build_stage(job, data, views, group) for views in self.pipeline.stages(job, data)]

        self.attempt = secrets.token_hex(4)
        self.notices: list[str] = []
        self.state = checkpoints.restore(run.checkpoints, self.learner, self.notices.append)
        if group.is_main and self.history and not self.state.snapshots:  # format 1 has them beside its checkpoints
            for moment, parts in run.snapshots().items():
                self.add_snapshot(moment, **parts)
        self.writer = checkpoints.CheckpointWriter(run.checkpoints)
        self.validation = self._validation()
        self.first_step = self.state.step
        self.reported_epochs = len(self.state.history)
        self.began_at = self.reported_at = self.saved_at = time.monotonic()

    def _validation(self) -> Validation:
        if self.data.folds:
            return Folds(self.job, self.data, self.learner.model, self.group, finished_epochs=len(self.history))
        return HeldOutRows(self.job, self.data, self.learner.model, self.group)

    @property
    def history(self) -> list[EpochRecord]:
        return cast(list[EpochRecord], self.state.history)

    def train(self) -> None:
        self.report(self.state)
        hooks = Hooks(self.validate, self.report, lambda _: write_on_main(self.group, self.checkpoint), self.goes_on)
        fit(
            self.learner,
            self.stages,
            hooks,
            seed=self.job.train.seed,
            select_by=f"val_{self.task.metric.name}",
            tolerance=epoch_tolerance(self.job, self.data),
            checkpoint_seconds=60 * self.job.train.checkpoint_minutes,
            state=self.state,
        )
        held_out = np.concatenate([self.data.split.val, self.data.split.test])
        outputs = self.validation.outputs()
        self.check_finite(outputs.logits)
        reference = None
        if self.run.keeps_model:
            reference = Reference.embedded(self.pipeline, self.job, self.learner.model, self.data, self.group)
        if self.group.is_main:
            files = self.final_files(held_out, replace(outputs, logits=self.task.masked(outputs.logits)), reference)
            self.writer.wait()
            self.channel.deliver(files)

    # The loop's hooks

    def validate(self) -> dict[str, Any]:
        epoch = len(self.history) + 1
        logits = self.validation.logits_after(epoch)
        self.check_finite(logits)
        logits = self.task.masked(logits)
        vectors = self.class_vectors()
        if epoch in (1, (self.job.epochs + 1) // 2, self.job.epochs):
            self.add_snapshot(f"epoch-{epoch}", class_vectors=vectors, **self.task.snapshot(logits))
        metrics = self.task.validation_metrics(logits, self.val_labels, vectors)
        return {**metrics, "closest_pairs": [list(pair) for pair in self.task.closest_pairs(vectors, CLOSEST_PAIRS)]}

    def report(self, state: State) -> None:
        now = time.monotonic()
        steps_taken = state.step - self.first_step
        has_new_epoch = len(self.history) > self.reported_epochs
        is_due = not steps_taken or has_new_epoch or now - self.reported_at >= SECONDS_BETWEEN_REPORTS
        if not (self.group.is_main and is_due):
            return
        steps = sum(stage.steps for stage in self.stages)
        progress = Progress(
            step=state.step,
            steps=steps,
            epochs=self.job.epochs,
            history=list(self.history),
            seconds_left=(now - self.began_at) / steps_taken * (steps - state.step) if steps_taken else None,
            warning=self.learning_warning(),
            notices=self.notices,
            attempt=self.attempt,
            first_step=self.first_step,
        )
        self.channel.report(progress)
        self.reported_at = now
        self.reported_epochs = len(self.history)

    def checkpoint(self) -> None:
        wait = min(SECONDS_BETWEEN_CHECKPOINTS_OF_A_TRIAL, 60 * self.job.train.checkpoint_minutes)
        # If this trial wins its search, the winner's run is made from its last checkpoint.
        may_win = len(self.history) == self.job.epochs and not len(self.data.split.test)
        if self.run.keeps_model or may_win or time.monotonic() - self.saved_at >= wait:
            self.writer.save(self.learner, self.state)
            self.saved_at = time.monotonic()

    def goes_on(self, state: State) -> bool:
        self.on_epoch(self.history)
        return not self.group.any(self.group.is_main and self.channel.is_told_to_stop())

    def add_snapshot(self, moment: str, **parts: np.ndarray) -> None:
        self.state.snapshots |= {f"{moment}/{part}": torch.tensor(array) for part, array in parts.items()}

    # The end

    def final_files(self, rows: np.ndarray, outputs: ModelOutputs, reference: Reference | None) -> Files:
        """Return what a finished run's folder gains. The rows are the validation rows, and then the test rows."""
        data = self.data
        splits = np.repeat(["val", "test"], [len(data.split.val), len(data.split.test)])
        predictions = prediction_file.serialise(
            splits, rows, data.hashes[rows], data.groups[rows], data.labels[rows], outputs.logits, outputs.boxes
        )
        self.add_snapshot("kept", class_vectors=self.class_vectors())
        val_logits, test_logits = np.split(outputs.logits, [len(data.split.val)])
        task = self.task.calibrated(val_logits, self.val_labels)
        files = {
            PREDICTIONS: predictions,
            HISTORY: json_bytes(self.history),
            SNAPSHOTS: checkpoints.serialise(self.state.snapshots),
        }
        if self.run.keeps_model:
            weights = self.pipeline.state_to_store(self.job, self.learner.model, data)
            files |= files_of_a_model(task.config, checkpoints.serialise(weights), data.files)
        if reference:
            files[REFERENCE] = checkpoints.serialise(reference.fitted(task.config, val_logits).tensors())
        files[RESULT] = json_bytes(self.result(task, val_logits, test_logits))
        return files

    def result(self, task: Task, val_logits: np.ndarray, test_logits: np.ndarray) -> RunResult:
        vectors = self.class_vectors()
        warning = self.learning_warning()
        result = RunResult(
            metrics=task.validation_metrics(val_logits, self.val_labels, vectors),
            precision="bfloat16" if self.learner.objective.in_bfloat16 else "float32",
            warnings=[warning] if warning else [],
            best_epoch=self.state.best_epoch,
            epochs=len(self.history),
        )
        if len(test_logits):  # a search's trials are given no test rows
            split = self.data.split
            outcomes = task.outcomes(test_logits, self.data.labels[split.test])
            if split.tests_by_folds:
                outcomes = replace(outcomes, predicted=predicted_out_of_fold(self.data, val_logits, test_logits))
            evaluation = task.evaluate(outcomes, self.data.groups[split.test], vectors)
            result = {**result, **evaluation, "metrics": {**evaluation["metrics"], **result["metrics"]}}
        model = self.learner.model
        if is_ensemble(model):
            result["member_weights"] = dict(zip(model.prior_weights, model.member_weights.tolist(), strict=True))
        if self.data.folds:
            gives_test_score = self.data.split.tests_by_folds
            result["cross_validation"] = CrossValidated(folds=len(self.data.folds), gives_test_score=gives_test_score)
        if not self.run.keeps_model:
            result["stopped_early"] = len(self.history) < self.job.epochs
        return result

    def learning_warning(self) -> str | None:
        return self.task.learning_warning(self.history, self.val_labels, self.job)

    def class_vectors(self) -> np.ndarray:
        return self.learner.model.head.class_vectors.detach().cpu().numpy()

    def check_finite(self, logits: np.ndarray) -> None:
        if not np.isfinite(logits).all():
            raise DivergedError(f"The model's scores are not finite after step {self.state.step}.")


def write_on_main(group: Group, write: Callable[[], None]) -> None:
    """If the disk is full, every worker stops here, and none is left waiting for the others."""
    failure = None
    try:
        if group.is_main:
            write()
    except DiskFullError as error:
        failure = error
    if group.any(failure is not None):
        raise failure or DiskFullError("The main worker cannot write.")
