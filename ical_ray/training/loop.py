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
STEPS_BETWEEN_LOOKS = 20


@dataclass(frozen=True)
class Stage:
    """Epochs with a schedule and optimisers of their own. Steps and epochs are numbered through all stages."""

    loader: BatchLoader
    epochs: int
    name: str | None = None
    rate_factor: float = 1.0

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
    """Train on from `state`.

    Each stage leaves the model as it was after the last of its epochs that scores within `tolerance` of its best.
    """
    state, epochs = state or State(), sum(stage.epochs for stage in stages)
    first_step = earlier_epochs = 0
    for stage in stages:
        loader, last_epoch = stage.loader, earlier_epochs + stage.epochs
        if first_step and state.step == first_step:
            learner.model.load_state_dict(state.best_weights)
            learner.forget_momentum()
        for epoch in range(len(state.history) + 1, last_epoch + 1):
            _train_epoch(learner, stage, first_step, hooks, state, seed, checkpoint_seconds)

            record = {
                "epoch": epoch,
                "loss": state.loss_sum / loader.rows,
                "rows_per_second": loader.rows / state.seconds,
            }
            learner.share_statistics()
            state.history.append(record | ({"stage": stage.name} if stage.name else {}) | hooks.validate())
            state.loss_sum = state.seconds = 0.0
            scores = [own[select_by] for own in state.history[earlier_epochs:]]
            if scores[-1] >= max(scores) - tolerance:
                state.best_epoch = epoch
                state.best_weights = {name: value.clone() for name, value in learner.model.state_dict().items()}
            hooks.checkpoint(state)
            hooks.report(state)
            if epoch < epochs and not hooks.goes_on(state):
                learner.model.load_state_dict(state.best_weights)
                return state
        first_step, earlier_epochs = first_step + stage.steps, last_epoch
    learner.model.load_state_dict(state.best_weights)
    return state


def _train_epoch(
    learner: Learner, stage: Stage, first_step: int, hooks: Hooks, state: State, seed: int, checkpoint_seconds: float
) -> None:
    taken = (state.step - first_step) % stage.loader.steps_per_epoch
    batches, last_step = (
        stage.loader.batches(len(state.history) + 1, taken),
        state.step - taken + stage.loader.steps_per_epoch,
    )
    group = learner.group
    learner.objective.train()
    loss_sum = torch.zeros((), dtype=torch.float64, device=group.device)
    saved_at = looked_at = time.perf_counter()
    for batch in batches:
        reseed(group.device, derive(seed, "step", state.step, group.rank))
        loss_sum += learner.step(batch, (state.step - first_step) / stage.steps, stage.rate_factor) * batch.global_rows
        state.step += 1
        if state.step % STEPS_BETWEEN_LOOKS and state.step != last_step:
            continue

        # One rank's clock is enough to call a checkpoint, and all ranks hear of it with the loss.
        overdue = time.perf_counter() - saved_at >= checkpoint_seconds
        total, overdue = group.sum(torch.stack([loss_sum, loss_sum.new_tensor(overdue)])).tolist()
        if not math.isfinite(total):
            raise DivergedError(f"The loss is {total} by step {state.step}, in epoch {len(state.history) + 1}.")
        loss_sum.zero_()
        state.loss_sum += total / group.size
        state.seconds += time.perf_counter() - looked_at
        if state.step != last_step:
            if overdue:
                hooks.checkpoint(state)
                saved_at = time.perf_counter()
            hooks.report(state)
        looked_at = time.perf_counter()
