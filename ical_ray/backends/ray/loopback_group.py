"""A torch process group for workers on one machine, which listens on loopback alone.

Ray Train's own has the workers meet at a TCPStore, which listens on every interface whatever address it is given.
"""

import os
import socket
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch.config import TorchConfig, _TorchBackend

LOOPBACK_INDEX = 1  # among a machine's interfaces


@dataclass
class LoopbackConfig(TorchConfig):
    folder: str = ""  # in which the workers meet, at a FileStore

    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _LoopbackBackend


class _LoopbackBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        file = f"{backend_config.folder}/store-{uuid.uuid4().hex}"  # workers that restart must not find the old one
        size = len(worker_group)
        joining = [
            worker_group.execute_single_async(rank, _join, file=file, place=rank, size=size, config=backend_config)
            for rank in range(size)
        ]
        ray.get(joining)


def _join(file: str, place: int, size: int, config: LoopbackConfig) -> None:
    loopback = socket.if_indextoname(LOOPBACK_INDEX)
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    store, timeout = dist.FileStore(file, size), timedelta(seconds=config.timeout_s)
    dist.init_process_group(config.backend, store=store, rank=place, world_size=size, timeout=timeout)
