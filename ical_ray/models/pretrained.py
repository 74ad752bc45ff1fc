"""A pretrained backbone as it was published."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Pretrained:
    weights: dict[str, np.ndarray]  # named as in the backbone's state
    # Of a text encoder:
    config: dict[str, Any] = field(default_factory=dict)
    tokenizer: str = ""  # as `tokenizers` serialises it
    max_tokens: int = 0
    # Of a sentence-transformers model:
    poolings: list[str] = field(default_factory=lambda: ["mean"])
    layers: list[dict[str, Any]] = field(default_factory=list)  # after the pooling
    own_length: int | None = None

    @classmethod
    def of(cls, state: Mapping[str, Tensor], **fields: Any) -> "Pretrained":
        """Copy the tensors, since a library may map them to their file."""
        return cls({name: tensor.numpy().copy() for name, tensor in state.items()}, **fields)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.tokenizer.encode())
        for array in self.weights.values():
            digest.update(array.tobytes())
        return digest.hexdigest()
