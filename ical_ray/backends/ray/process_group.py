"""Where Ray Train's workers meet: on loopback in an embedded Ray, and else at the addresses of their nodes."""

import os
import socket
import uuid
from datetime import timedelta
from functools import partial
from typing import Any

import psutil  # type: ignore[import-untyped]
import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig

from ical_ray.backends.ray import private
from ical_ray.backends.ray.embedded import runs_embedded

LOOPBACK_INDEX = 1  # among a machine's interfaces


def torch_config(use_gpu: bool, scratch: str) -> TorchConfig:
    """Return how the workers start their process group. `scratch` is a folder that lasts as long as they do."""
    backend = "nccl" if use_gpu else "gloo"
    if runs_embedded():
        return private.torch_config_with(backend, partial(_start_loopback_group, scratch))
    return private.torch_config_with(backend, _start_cluster_group)


def bind_gloo_to(address: str) -> None:
    """Have Gloo listen on the interface that has this address, unless the user has named one.

    Left alone, Gloo takes the hostname's address. Debian and Ubuntu map that to 127.0.1.1, which no other node reaches.
    """
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


def _start_cluster_group(workers: Any, config: Any) -> None:
    """Ray Train's TCPStore is at the address that Ray has for rank 0's node, and NCCL avoids loopback by itself."""
    workers.execute(_bind_gloo_to_this_node)
    private.start_group_as_ray_does(workers, config)


def _bind_gloo_to_this_node() -> None:
    bind_gloo_to(ray.util.get_node_ip_address())


def _start_loopback_group(folder: str, workers: Any, config: Any) -> None:
    """Have the workers of one machine meet at a file. Ray Train's own TCPStore listens on every interface."""
    file = f"{folder}/store-{uuid.uuid4().hex}"  # workers that restart must not find the old one
    size = len(workers)
    # Ray names each task for its function, so that cannot be a `partial`.
    arguments = (file, size, config.backend, config.timeout_s)
    ray.get([workers.execute_single_async(rank, _join_loopback_group, *arguments, rank) for rank in range(size)])


def _join_loopback_group(file: str, size: int, backend: str, timeout_seconds: float, rank: int) -> None:
    loopback = socket.if_indextoname(LOOPBACK_INDEX)
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    store = dist.FileStore(file, size)
    dist.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=timedelta(seconds=timeout_seconds)
    )
