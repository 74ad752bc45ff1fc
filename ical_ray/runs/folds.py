"""Cross-validation in place of held-out rows. Each fold's model trains beside the kept one, an epoch at a time.

A fold trains on one worker, so the workers share the folds out. The folds have no checkpoints: they are small, and
their randomness is derived, so a resumed run trains them up to its epoch again.
"""

import numpy as np
import torch
from torch import Tensor

from ical_ray.config.job import Job
from ical_ray.errors import DivergedError
from ical_ray.models.classifier import Classifier
from ical_ray.pipelines.outputs import ModelOutputs
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.learners import build_learner, build_stage
from ical_ray.runs.validation import HeldOutRows, epoch_tolerance, fit_mixture, is_ensemble, mixture_stride
from ical_ray.tasks.registry import task_of
from ical_ray.training.group import Group
from ical_ray.training.loop import Hooks, State, fit, keeps_latest

ONE_EPOCH = Hooks(validate=dict, goes_on=lambda state: False)


class _Fold:
    """One fold's model. `kept` has its weights in the run's kept epoch, and `chosen` in the other folds' best."""

    def __init__(self, job: Job, data: TrainData, device: torch.device) -> None:
        group = Group(device=device)
        self.job = job
        self.learner = build_learner(job, data, group)
        self.model = self.learner.model
        self.held_out = HeldOutRows(job, data, self.model, group)
        self.rows = data.split.val
        self.stages = [build_stage(job, data, views, group) for views in self.held_out.stages]
        self.state = State()
        self.kept: dict[str, Tensor] = {}
        self.chosen: dict[str, Tensor] = {}
        self.others_scores: list[float] = []  # of the other folds' rows, in each epoch

    def train_epoch(self) -> np.ndarray:
        """Train one more epoch, and return the members' scores of the fold's held-out rows."""
        fit(self.learner, self.stages, ONE_EPOCH, seed=self.job.train.seed, select_by="epoch", state=self.state)
        return self.held_out.member_scores(len(self.state.history), self.rows)

    def weights(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self.model.state_dict().items()}

    def outputs(self, weights: dict[str, Tensor]) -> ModelOutputs:
        self.model.load_state_dict(weights)
        return self.held_out.score(self.rows)


class Folds:
    """A `Validation` whose logits are out of fold.

    A fold's mixture of members is fitted on the other folds' rows. Where the folds also give the test score, so is
    its epoch. So no row has a say in the model that scores it.
    """

    def __init__(self, job: Job, data: TrainData, model: Classifier, group: Group, finished_epochs: int) -> None:
        self.job = job
        self.data = data
        self.model = model
        self.group = group
        self.task = task_of(data.config)
        self.rows = data.split.val
        self.labels = data.labels[self.rows]
        self.tolerance = epoch_tolerance(job, data)
        self.in_fold = [np.isin(self.rows, fold.split.val) for fold in data.folds]
        numbers = range(group.rank, len(data.folds), group.size)
        self.folds = {number: _Fold(job, data.fold(number), group.device) for number in numbers}
        self.scores: list[float] = []  # of each epoch
        for epoch in range(1, finished_epochs + 1):
            self._train_epoch(epoch)

    def logits_after(self, epoch: int) -> np.ndarray:
        member_scores, logits = self._train_epoch(epoch)
        if is_ensemble(self.model):
            stride = mixture_stride(*logits.shape)
            fit_mixture(self.model, member_scores[::stride], self.labels[::stride])
        return logits

    def outputs(self) -> ModelOutputs:
        test = self.data.split.test
        parts = [self._joined({number: fold.outputs(fold.kept) for number, fold in self.folds.items()})]
        if self.data.split.tests_by_folds:
            parts.append(self._joined({number: fold.outputs(fold.chosen) for number, fold in self.folds.items()}))
        elif len(test):
            parts.append(HeldOutRows(self.job, self.data, self.model, self.group).score(test))
        boxes = [part.boxes for part in parts if part.boxes is not None]
        return ModelOutputs(np.concatenate([part.logits for part in parts]), np.concatenate(boxes) if boxes else None)

    def _train_epoch(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Train every fold for an epoch. Return the members' scores (N, K, M) of the rows, and their logits (N, K)."""
        member_scores = self._member_scores()
        logits = np.zeros(member_scores.shape[:2], dtype=np.float32)
        earlier_epochs = (epoch - 1) // self.job.train.epochs * self.job.train.epochs  # in earlier stages
        for number, fold in self.folds.items():
            is_other = ~self.in_fold[number]
            fold_logits = self._mixed(fold.model, member_scores, is_other)
            logits[~is_other] = fold_logits[~is_other]
            fold.others_scores.append(self._metric(fold_logits[is_other], self.labels[is_other]))
            if keeps_latest(fold.others_scores[earlier_epochs:], self.tolerance):
                fold.chosen = fold.weights()
        logits = self._sum(logits)
        self.scores.append(self._metric(logits, self.labels))
        if keeps_latest(self.scores[earlier_epochs:], self.tolerance):
            for fold in self.folds.values():
                fold.kept = fold.weights()
        return member_scores, logits

    def _member_scores(self) -> np.ndarray:
        shape = (len(self.rows), len(self.data.config.classes), len(self.model.prior_weights))
        scores = np.zeros(shape, dtype=np.float32)
        for number, fold in self.folds.items():
            try:
                scores[self.in_fold[number]] = fold.train_epoch()
            except DivergedError:  # which the other ranks must hear of too
                scores[self.in_fold[number]] = np.nan
        scores = self._sum(scores)
        if not np.isfinite(scores).all():
            raise DivergedError(f"A fold's scores are not finite after epoch {len(self.scores) + 1}.")
        return scores

    def _mixed(self, model: Classifier, member_scores: np.ndarray, is_other: np.ndarray) -> np.ndarray:
        """Fit a fold's mixture on the other folds' rows, and return every row's logits by it."""
        if not is_ensemble(model):
            return member_scores[..., 0]
        others = np.flatnonzero(is_other)
        sample = others[:: mixture_stride(*member_scores.shape[:2])]
        fit_mixture(model, member_scores[sample], self.labels[sample])
        return member_scores @ model.member_weights.cpu().numpy() + model.shift.item()

    def _metric(self, logits: np.ndarray, labels: np.ndarray) -> float:
        return self.task.validation_score(logits, labels) or 0.0

    def _joined(self, by_fold: dict[int, ModelOutputs]) -> ModelOutputs:
        """Put the outputs of every rank's folds in the order of the rows."""
        logits = np.zeros((len(self.rows), len(self.data.config.classes)), dtype=np.float32)
        boxes = np.zeros((*logits.shape, 4), dtype=np.float32)
        has_boxes = np.zeros(1, dtype=np.float32)
        for number, outputs in by_fold.items():
            logits[self.in_fold[number]] = outputs.logits
            if outputs.boxes is not None:
                boxes[self.in_fold[number]] = outputs.boxes
                has_boxes[:] = 1
        return ModelOutputs(self._sum(logits), self._sum(boxes) if self._sum(has_boxes) else None)

    def _sum(self, array: np.ndarray) -> np.ndarray:
        return self.group.sum(torch.from_numpy(array).to(self.group.device)).cpu().numpy()


def predicted_out_of_fold(data: TrainData, val_logits: np.ndarray, test_logits: np.ndarray) -> np.ndarray:
    """Return the cross-validated rows' predictions. Each fold's are made with the thresholds that suit the others."""
    task = task_of(data.config)
    labels = data.labels[data.split.val]
    predicted = np.zeros_like(task.targets(labels))
    for fold in data.folds:
        in_fold = np.isin(data.split.val, fold.split.val)
        calibrated = task.calibrated(val_logits[~in_fold], labels[~in_fold])
        predicted[in_fold] = calibrated.predicted(test_logits[in_fold])
    return predicted
