"""One rank's part in a run: resume, train, score, and fill the run folder. It knows nothing of Ray."""

import time
from typing import Any

import numpy as np
import torch

from ical_ray.config.job import Job
from ical_ray.errors import DivergedError
from ical_ray.runs import checkpoints
from ical_ray.runs.folder import BLUEPRINT, FORMAT, HISTORY, RESULT, WEIGHTS, Run
from ical_ray.runs.progress import Progress
from ical_ray.tasks import single_label
from ical_ray.tasks.examples import Examples
from ical_ray.tasks.learners import build_learner
from ical_ray.training.feed import Feed, logits_of
from ical_ray.training.group import Group
from ical_ray.training.loop import Hooks, State, fit

SECONDS_BETWEEN_REPORTS = 0.5


def execute(job: Job, examples: Examples, run: Run, group: Group) -> None:
    _Execution(job, examples, run, group).run_to_the_end()


class _Execution:
    def __init__(self, job: Job, examples: Examples, run: Run, group: Group) -> None:
        self.job, self.train = job, job.train
        self.examples, self.run, self.group = examples, run, group
        self.learner = build_learner(job, examples, group)
        rows = examples.split.train
        inputs, labels = torch.from_numpy(examples.inputs[rows]), torch.from_numpy(examples.labels[rows])
        self.feed = Feed(inputs, labels, job.train.batch_size, job.train.seed, group)
        self.state = checkpoints.restore(run.checkpoints, self.learner)
        self.first_step, self.reported_epochs = self.state.step, len(self.state.history)
        self.began = self.reported_at = time.monotonic()

    def run_to_the_end(self) -> None:
        hooks = Hooks(self.validate, self.report, self.checkpoint) if self.group.leads else Hooks(self.validate)
        fit(
            self.learner,
            self.feed,
            hooks,
            epochs=self.train.epochs,
            seed=self.train.seed,
            select_by=single_label.SELECT_BY,
            checkpoint_seconds=60 * self.train.checkpoint_minutes,
            state=self.state,
        )
        val_logits, test_logits = self.logits(self.examples.split.val), self.logits(self.examples.split.test)
        if self.group.leads:
            self.publish(val_logits, test_logits)

    def logits(self, rows: np.ndarray) -> np.ndarray:
        inputs = torch.from_numpy(self.examples.inputs[rows])
        model, classes = self.learner.model, len(self.examples.blueprint.classes)
        logits = logits_of(model, inputs, classes, self.group).numpy()
        if not np.isfinite(logits).all():
            raise DivergedError(f"The model's scores are not finite after step {self.state.step}.")
        return logits

    def class_vectors(self) -> np.ndarray:
        return self.learner.model.head.class_vectors.detach().cpu().numpy()

    def validate(self) -> dict[str, Any]:
        rows = self.examples.split.val
        return single_label.metrics("val", self.logits(rows), self.examples.labels[rows], self.class_vectors())

    def warning(self) -> str | None:
        labels, history = self.examples.labels[self.examples.split.val], self.state.history
        return single_label.collapse_warning(history, labels, self.job, finished=len(history) == self.train.epochs)

    def checkpoint(self, state: State) -> None:
        checkpoints.save(self.run.checkpoints, self.learner, state)
        self.run.folder.write_json(HISTORY, state.history)

    def report(self, state: State) -> None:
        now, steps = time.monotonic(), self.train.epochs * self.feed.steps_per_epoch
        if now - self.reported_at >= SECONDS_BETWEEN_REPORTS or len(state.history) > self.reported_epochs:
            seconds_left = (now - self.began) / (state.step - self.first_step) * (steps - state.step)
            latest = state.history[-1] if state.history else None
            Progress(state.step, steps, self.train.epochs, latest, seconds_left, self.warning()).write(self.run)
            self.reported_at, self.reported_epochs = now, len(state.history)

    def publish(self, val_logits: np.ndarray, test_logits: np.ndarray) -> None:
        examples, folder, state = self.examples, self.run.folder, self.state
        val, test = examples.split.val, examples.split.test
        rows, split = np.concatenate([val, test]), np.repeat(["val", "test"], [len(val), len(test)])
        self.run.write_predictions(
            split, rows, examples.hashes[rows], examples.labels[rows], np.concatenate([val_logits, test_logits])
        )
        folder.write_json(HISTORY, state.history)
        folder.write_json(BLUEPRINT, {"format": FORMAT} | examples.blueprint.model_dump())
        # A frozen backbone is not part of the learner, and is stored as it was downloaded.
        frozen = examples.weights if self.job.model.freeze and examples.weights else {}
        backbone = {f"backbone.{name}": torch.tensor(array) for name, array in frozen.items()}
        folder.write(WEIGHTS, checkpoints.serialise(backbone | self.learner.model.state_dict()))

        result = single_label.findings(
            test_logits, examples.labels[test], self.class_vectors(), examples.blueprint.classes
        )
        result["metrics"] |= single_label.metrics("val", val_logits, examples.labels[val], self.class_vectors())
        result["precision"] = "bfloat16" if self.learner.objective.in_bfloat16 else "float32"
        result["warnings"] = [warning] if (warning := self.warning()) else []
        # Last, since a run with this file counts as finished.
        folder.write_json(RESULT, result | {"best_epoch": state.best_epoch, "epochs": len(state.history)})
