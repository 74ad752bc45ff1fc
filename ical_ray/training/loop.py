"""The training loop. Every rank runs it, and all take the same steps."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ical_ray.errors import DivergedError
from ical_ray.training.learner import Learner
from ical_ray.training.loader import BatchLoader
from ical_ray.training.seeds import derive, reseed

# Reading the loss makes the host wait for the device and each rank for the others, so it is done only this often.
STEPS_BETWEEN_SYNCS = 20


@dataclass(frozen=True)
class Stage:
    """Epochs with a schedule and optimisers of their own. Steps and epochs are numbered through all stages."""

    loader: BatchLoader
    epochs: int
    name: str | None = None
    rate_factor: float = 1.0  # multiplies every learning rate

    @property
    def steps(self) -> int:
        return self.epochs * self.loader.steps_per_epoch


@dataclass
class State:
    """How far a run has come. With the learner's tensors, it is all that a resumed run needs."""

    step: int = 0
    loss_sum: float = 0.0  # over the rows of the epoch under way
    seconds: float = 0.0  # spent on the steps of the epoch under way
    history: list[dict[str, Any]] = field(default_factory=list)  # a record for each finished epoch
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    snapshots: dict[str, Tensor] = field(default_factory=dict)  # what the hooks keep of chosen epochs


@dataclass(frozen=True)
class Hooks:
    """What the loop asks of its caller, on every rank."""

    validate: Callable[[], dict[str, Any]]  # the model's scores, the same on every rank
    report: Callable[[State], None] = lambda state: None
    checkpoint: Callable[[State], None] = lambda state: None
    goes_on: Callable[[State], bool] = lambda state: True  # asked between epochs; the same on every rank


def fit(
    learner: Learner,
    stages: Sequence[Stage],
    hooks: Hooks,
    *,
    seed: int,
    select_by: str,
    tolerance: float = 0.0,
    checkpoint_seconds: float = math.inf,
    state: State | None = None,
) -> State:
    """Train through all stages, from the start or from a checkpoint's `state`, and return the final state.

    Each stage leaves the model as it was after the last of its epochs that scores within `tolerance` of its best.
    """
    state = state or State()
    total_epochs = sum(stage.epochs for stage in stages)
    first_step = 0  # of the stage
    earlier_epochs = 0  # in the stages before it
    for stage in stages:
        last_epoch = earlier_epochs + stage.epochs
        if first_step and state.step == first_step:  # a later stage starts from the best weights so far
            learner.model.load_state_dict(state.best_weights)
            learner.forget_momentum()
        for epoch in range(len(state.history) + 1, last_epoch + 1):
            _train_epoch(learner, stage, first_step, hooks, state, seed, checkpoint_seconds)
            learner.share_statistics()
            _record_epoch(state, stage, hooks.validate())

            stage_scores = [record[select_by] for record in state.history[earlier_epochs:]]
            if keeps_latest(stage_scores, tolerance):
                state.best_epoch = epoch
                state.best_weights = {name: value.clone() for name, value in learner.model.state_dict().items()}
            hooks.checkpoint(state)
            hooks.report(state)
            if epoch < total_epochs and not hooks.goes_on(state):
                learner.model.load_state_dict(state.best_weights)
                return state
        first_step += stage.steps
        earlier_epochs = last_epoch
    learner.model.load_state_dict(state.best_weights)
    return state


def keeps_latest(scores: Sequence[float], tolerance: float) -> bool:
    """Whether the latest of a stage's epochs, which have these scores, replaces the one that was kept."""
    return scores[-1] >= max(scores) - tolerance


def _train_epoch(
    learner: Learner, stage: Stage, first_step: int, hooks: Hooks, state: State, seed: int, checkpoint_seconds: float
) -> None:
    """Take the remaining steps of the current epoch, of which a resumed run may have taken some."""
    group = learner.group
    epoch = len(state.history) + 1
    steps_taken = (state.step - first_step) % stage.loader.steps_per_epoch
    last_step = state.step - steps_taken + stage.loader.steps_per_epoch

    learner.objective.train()
    loss_sum = torch.zeros((), dtype=torch.float64, device=group.device)
    saved_at = synced_at = time.perf_counter()
    for batch in stage.loader.batches(epoch, steps_taken):
        reseed(group.device, derive(seed, "step", state.step, group.rank))
        progress = (state.step - first_step) / stage.steps
        loss = learner.step(batch, progress, stage.rate_factor)
        loss_sum += loss * batch.global_rows
        state.step += 1
        if state.step % STEPS_BETWEEN_SYNCS and state.step != last_step:
            continue

        # One rank's clock is enough to ask for a checkpoint, and all ranks hear of it with the loss.
        overdue_here = time.perf_counter() - saved_at >= checkpoint_seconds
        message = torch.stack([loss_sum, loss_sum.new_tensor(overdue_here)])
        total_loss, overdue_ranks = group.sum(message).tolist()
        if not math.isfinite(total_loss):
            raise DivergedError(f"The loss is {total_loss} by step {state.step}, in epoch {epoch}.")
        loss_sum.zero_()
        state.loss_sum += total_loss / group.size
        state.seconds += time.perf_counter() - synced_at
        if state.step != last_step:
            if overdue_ranks:
                hooks.checkpoint(state)
                saved_at = time.perf_counter()
            hooks.report(state)
        synced_at = time.perf_counter()


def _record_epoch(state: State, stage: Stage, validation_scores: dict[str, Any]) -> None:
    """Add the finished epoch to the history, and reset the sums for the next."""
    rows = stage.loader.rows
    record: dict[str, Any] = {
        "epoch": len(state.history) + 1,
        "loss": state.loss_sum / rows,
        "rows_per_second": rows / state.seconds,
    }
    if stage.name:
        record["stage"] = stage.name
    state.history.append(record | validation_scores)
    state.loss_sum = 0.0
    state.seconds = 0.0
