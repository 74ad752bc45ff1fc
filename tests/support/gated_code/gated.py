"""Softmax cross-entropy that a test can hold, or make fail, at a step of its choice. `Gate` is the other side."""

import os
import time
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F


class GatedSoftmax(nn.Module):
    def __init__(self, setting, *, gate: str):
        super().__init__()
        self.gate = Path(gate)
        self.register_buffer("steps_taken", torch.tensor(0))  # a buffer is checkpointed, so it survives a resume

    def forward(self, outputs, labels):
        step = int(self.steps_taken)
        self._wait_if_held(step)
        self._fail_if_asked(step)
        self.steps_taken += 1
        return F.cross_entropy(outputs.logits, labels, reduction="none")

    def _wait_if_held(self, step):
        hold = self.gate / f"hold-{step}"
        if hold.exists():
            ticket = self.gate / f"waiting-{step}-{os.getpid()}"
            ticket.touch()
            while hold.exists() and ticket.exists():
                time.sleep(0.02)

    def _fail_if_asked(self, step):
        failure = self.gate / f"fail-{step}"
        if failure.exists():
            failure.unlink()
            raise RuntimeError(f"The gate fails at step {step}")
