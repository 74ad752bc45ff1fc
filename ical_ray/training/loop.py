"""The training loop. Every rank runs it, and all take the same steps."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ical_ray.errors import DivergedError
from ical_ray.training.feed import Batch, Feed
from ical_ray.training.learner import Learner
from ical_ray.training.seeds import derive, reseed

# Reading the loss makes the host wait for the device and each rank for the others, so it is done only this often.
STEPS_BETWEEN_LOOKS = 20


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
    feed: Feed,
    hooks: Hooks,
    *,
    epochs: int,
    seed: int,
    select_by: str,
    checkpoint_seconds: float = math.inf,
    state: State | None = None,
) -> State:
    """Train on from `state`, and leave the model as it was after the last of the epochs with the best `select_by`."""
    state = state or State()
    for epoch in range(len(state.history) + 1, epochs + 1):
        batches = feed.batches(epoch, skip=state.step % feed.steps_per_epoch)
        last_step, steps = epoch * feed.steps_per_epoch, epochs * feed.steps_per_epoch
        _train_epoch(learner, batches, hooks, state, seed, checkpoint_seconds, last_step, steps)

        record = {"epoch": epoch, "loss": state.loss_sum / feed.rows, "rows_per_second": feed.rows / state.seconds}
        learner.share_statistics()
        state.history.append(record | hooks.validate())
        state.loss_sum = state.seconds = 0.0
        if state.history[-1][select_by] >= max(earlier[select_by] for earlier in state.history):
            state.best_epoch = epoch
            state.best_weights = {name: value.clone() for name, value in learner.model.state_dict().items()}
        hooks.checkpoint(state)
        hooks.report(state)
        if epoch < epochs and not hooks.goes_on(state):
            break
    learner.model.load_state_dict(state.best_weights)
    return state


def _train_epoch(
    learner: Learner,
    batches: Iterable[Batch],
    hooks: Hooks,
    state: State,
    seed: int,
    checkpoint_seconds: float,
    last_step: int,
    steps: int,
) -> None:
    group = learner.group
    learner.objective.train()
    loss_sum = torch.zeros((), dtype=torch.float64, device=group.device)
    saved_at = looked_at = time.perf_counter()
    for batch in batches:
        reseed(group.device, derive(seed, "step", state.step, group.rank))
        loss_sum += learner.step(batch, state.step / steps) * batch.global_rows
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
