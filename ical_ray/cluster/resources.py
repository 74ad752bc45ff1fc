"""How many workers of what size, and whether the cluster can ever hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import ray

from ical_ray.config.job import Scaling
from ical_ray.errors import JobError


@dataclass(frozen=True)
class Placement:
    workers: int
    use_gpu: bool
    cpus_per_worker: int

    def __str__(self) -> str:
        share = _count(self.cpus_per_worker, "CPU") + (" and 1 GPU" if self.use_gpu else "")
        return f"1 worker with {share}" if self.workers == 1 else f"{self.workers} workers with {share} each"


def live_nodes() -> list[Mapping[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def place(scaling: Scaling, nodes: Sequence[Mapping[str, float]], embedded: bool) -> Placement:
    """Fill in what the job leaves open. Ray Train would wait for ever for workers that do not fit."""
    cpus, gpus = (int(sum(node.get(kind, 0) for node in nodes)) for kind in ("CPU", "GPU"))
    use_gpu = gpus > 0 if scaling.use_gpu is None else scaling.use_gpu
    workers = scaling.workers or (max(gpus, 1) if embedded and use_gpu else 1)
    placement = Placement(workers, use_gpu, scaling.cpus_per_worker or (max(cpus // workers, 1) if embedded else 1))

    needs = {"CPU": placement.cpus_per_worker} | ({"GPU": 1} if use_gpu else {})
    room = sum(min(int(node.get(kind, 0) // amount) for kind, amount in needs.items()) for node in nodes)
    if room < workers:
        where = "this machine has" if embedded else f"the cluster has, on {_count(len(nodes), 'node')},"
        remedy = (
            "Set scaling.use_gpu=false" if use_gpu and not gpus else "Lower scaling.workers or scaling.cpus_per_worker"
        )
        raise JobError(
            f"The job needs {placement}, but {where} {_count(cpus, 'CPU')} and {_count(gpus, 'GPU')}, "
            f"which is room for {room}. {remedy}, or use a larger cluster."
        )
    return placement


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
