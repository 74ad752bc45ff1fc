"""One rank's part in a run: resume, train, score, and fill the run folder. It knows nothing of Ray."""

import secrets
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from ical_ray.config.job import Job
from ical_ray.errors import DiskFullError, DivergedError
from ical_ray.metrics.angles import closest_pairs
from ical_ray.pipelines.hcp.model import HypothesisClassifier
from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.pipelines.stages import View, scored_places, views_of
from ical_ray.pipelines.streamed import picked
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs import checkpoints
from ical_ray.runs.folder import CHECKSUMS, HISTORY, MODEL_CONFIG, PROPOSALS, RESULT, WEIGHTS, Run
from ical_ray.runs.learners import build_learner
from ical_ray.runs.progress import Progress
from ical_ray.runs.stored import FORMAT
from ical_ray.tasks.registry import task_of
from ical_ray.training.group import Group
from ical_ray.training.loader import logits_of
from ical_ray.training.loop import Hooks, State, fit

SECONDS_BETWEEN_REPORTS = 0.5
SECONDS_BETWEEN_CHECKPOINTS_OF_A_TRIAL = 30.0  # with short epochs, one for each would cost more than it saves
CLOSEST_PAIRS = 3
History = list[dict[str, Any]]


def execute(
    job: Job, examples: TrainData, run: Run, group: Group, on_epoch: Callable[[History], None] = lambda history: None
) -> None:
    """`on_epoch` is called between two epochs, and may lead to the run being told to stop."""
    try:
        _Execution(job, examples, run, group, on_epoch).run_to_the_end()
    except DivergedError as error:
        raise DivergedError(f"{error} Lower train.learning_rate or loss.lambda, under a new name.") from None


class _Execution:
    def __init__(
        self, job: Job, examples: TrainData, run: Run, group: Group, on_epoch: Callable[[History], None]
    ) -> None:
        self.job, self.train, self.on_epoch = job, job.train, on_epoch
        self.examples, self.run, self.group = examples, run, group
        self.learner = build_learner(job, examples, group)
        self.task, (self.views, self.scoring) = task_of(examples.model_config), views_of(job, examples)
        self.stages = [views.stage(job, examples, group) for views in self.views]
        self.attempt, self.notices = secrets.token_hex(4), list[str]()
        self.state = checkpoints.restore(run.checkpoints, self.learner, self.notices.append)
        self.first_step, self.reported_epochs = self.state.step, len(self.state.history)
        self.began = self.reported_at = self.saved_at = time.monotonic()

    def run_to_the_end(self) -> None:
        if self.group.is_main:
            (self.run.folder / CHECKSUMS).remove()  # of an attempt that failed just before its end
        self.report(self.state)
        fit(
            self.learner,
            self.stages,
            Hooks(self.validate, self.report, lambda state: self.led(self.checkpoint), self.goes_on),
            seed=self.train.seed,
            select_by=self.task.select_by,
            tolerance=self.task.tolerance(self.examples.labels[self.examples.split.val]),
            checkpoint_seconds=60 * self.train.checkpoint_minutes,
            state=self.state,
        )
        logits, boxes = self.score(self.scoring, np.concatenate([self.examples.split.val, self.examples.split.test]))
        if self.group.is_main:
            self.publish(logits, boxes)

    def led(self, write: Callable[[], None]) -> None:
        """The leader writes. If the disk is full, every rank stops here, and none is left waiting for the others."""
        failure = None
        try:
            if self.group.is_main:
                write()
        except DiskFullError as error:
            failure = error
        if self.on_any_rank(failure is not None):
            raise failure or DiskFullError("The leading worker cannot write.")

    def on_any_rank(self, holds: bool) -> bool:
        return bool(self.group.sum(torch.tensor(float(holds), device=self.group.device)))

    def score(self, view: View, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The logits, and where HCP's kept model is scored, each class's best box (N, K, 4)."""
        model, examples, boxes = self.learner.model, self.examples, None
        if isinstance(model, HypothesisClassifier) and view is self.scoring:
            logits, best = located(model, view(rows), model.head.out_features, self.group)
            boxes = picked(examples.boxes, rows, scored_places(examples)[best.numpy()])
        else:
            logits = logits_of(model, view(rows), model.head.out_features, self.group)
        if not logits.isfinite().all():
            raise DivergedError(f"The model's scores are not finite after step {self.state.step}.")
        return logits.numpy(), boxes

    def class_vectors(self) -> np.ndarray:
        return self.learner.model.head.class_vectors.detach().cpu().numpy()

    def validate(self) -> dict[str, Any]:
        rows, epoch, epochs = self.examples.split.val, len(self.state.history) + 1, self.job.epochs
        view = self.views[(epoch - 1) // self.train.epochs].validation
        (logits, _), vectors = self.score(view, rows), self.class_vectors()
        if epoch in (1, (epochs + 1) // 2, epochs):
            called = {} if self.examples.model_config.label_sets else {"predicted": self.task.predicted(logits)}
            self.led(partial(self.run.add_snapshot, f"epoch-{epoch}", class_vectors=vectors, **called))
        metrics = self.task.metrics("val", logits, self.examples.labels[rows], vectors)
        return metrics | {"closest_pairs": [list(pair) for pair in closest_pairs(vectors, CLOSEST_PAIRS)]}

    def goes_on(self, state: State) -> bool:
        self.on_epoch(state.history)
        return not self.on_any_rank(self.group.is_main and self.run.told_to_stop)

    def warning(self) -> str | None:
        labels, history = self.examples.labels[self.examples.split.val], self.state.history
        return self.task.warning(history, labels, self.job)

    def checkpoint(self) -> None:
        state, wait = self.state, min(SECONDS_BETWEEN_CHECKPOINTS_OF_A_TRIAL, 60 * self.train.checkpoint_minutes)
        # If this trial wins its search, the winner's run is made from its last checkpoint.
        may_win = len(state.history) == self.job.epochs and not len(self.examples.split.test)
        if self.run.keeps_model or may_win or time.monotonic() - self.saved_at >= wait:
            checkpoints.save(self.run.checkpoints, self.learner, state)
            self.saved_at = time.monotonic()
        (self.run.folder / HISTORY).write_json(state.history)

    def report(self, state: State) -> None:
        now, steps, taken = time.monotonic(), sum(stage.steps for stage in self.stages), state.step - self.first_step
        is_due = now - self.reported_at >= SECONDS_BETWEEN_REPORTS or len(state.history) > self.reported_epochs
        if self.group.is_main and (is_due or not taken):
            left = (now - self.began) / taken * (steps - state.step) if taken else None
            latest, start = state.history[-1] if state.history else None, (self.notices, self.attempt, self.first_step)
            Progress(state.step, steps, self.job.epochs, latest, left, self.warning(), *start).write(self.run)
            self.reported_at, self.reported_epochs = now, len(state.history)

    def publish(self, logits: np.ndarray, boxes: np.ndarray | None) -> None:
        """Both are of the validation rows and then the test rows."""
        examples, folder, state = self.examples, self.run.folder, self.state
        val, test = examples.split.val, examples.split.test
        rows, split = np.concatenate([val, test]), np.repeat(["val", "test"], [len(val), len(test)])
        self.run.write_predictions(split, rows, examples.hashes[rows], examples.labels[rows], logits, boxes)
        (folder / HISTORY).write_json(state.history)
        self.run.add_snapshot("kept", class_vectors=(vectors := self.class_vectors()))
        val_logits, test_logits = np.split(logits, [len(val)])
        task = task_of(self.task.calibrated(val_logits, examples.labels[val]))
        if self.run.keeps_model:
            self.publish_model(task.model_config)

        result: dict[str, Any] = {"metrics": {}}
        if len(test):  # a search's trials are given no test rows
            result = task.findings(test_logits, examples.labels[test], vectors)
        result["metrics"] |= task.metrics("val", val_logits, examples.labels[val], vectors)
        result["precision"] = "bfloat16" if self.learner.objective.in_bfloat16 else "float32"
        result["warnings"] = [warning] if (warning := self.warning()) else []
        if not self.run.keeps_model:
            result["stopped_early"] = len(state.history) < self.job.epochs
        self.run.write_checksums()
        # Last, since a run with this file counts as finished.
        (folder / RESULT).write_json(result | {"best_epoch": state.best_epoch, "epochs": len(state.history)})

    def publish_model(self, model_config: ModelConfig) -> None:
        examples, folder = self.examples, self.run.folder
        (folder / MODEL_CONFIG).write_json({"format": FORMAT} | model_config.model_dump())
        for name, content in examples.proposal_files.items():
            ((folder / PROPOSALS) / name).write(content)
        # A frozen backbone is not part of the learner, and is stored as it was downloaded.
        frozen = examples.weights if self.job.model.freeze and examples.weights else {}
        backbone = {f"backbone.{name}": torch.tensor(array) for name, array in frozen.items()}
        (folder / WEIGHTS).write(checkpoints.serialise(backbone | self.learner.model.state_dict()))
