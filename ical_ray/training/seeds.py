"""Randomness as a function of the seed and the place in the run, so that no generator's state needs saving."""

import hashlib

import torch


def derive(seed: int, *purpose: str | int) -> int:
    """Return a 63-bit seed for one purpose, such as ("step", 12, rank), from the run's seed."""
    digest = hashlib.blake2b(repr((seed, *purpose)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def reseed(device: torch.device, seed: int) -> None:
    """Seed the generators that dropout draws from. `torch.manual_seed` is too slow to call at every step."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index or 0].manual_seed(seed)
