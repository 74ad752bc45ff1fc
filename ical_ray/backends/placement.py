"""How many workers of what size, and whether the machine or the cluster can ever hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ical_ray.config.job import Job, Scaling
from ical_ray.errors import JobError
from ical_ray.report.formatting import counted

Node = Mapping[str, float]  # its resources, by Ray's names
_PARTS_OF_A_GPU = 10_000  # Ray counts in these


@dataclass(frozen=True)
class Placement:
    workers: int
    use_gpu: bool
    cpus_per_worker: int
    workers_per_gpu: int = 1  # above 1 for trials that share a card
    avoided_nodes: tuple[str, ...] = ()  # the ids of those whose GPUs torch cannot use

    @property
    def per_worker(self) -> dict[str, float]:
        resources: dict[str, float] = {"CPU": self.cpus_per_worker}
        if self.use_gpu:
            resources["GPU"] = (_PARTS_OF_A_GPU // self.workers_per_gpu) / _PARTS_OF_A_GPU
        return resources

    @property
    def label_selector(self) -> dict[str, str]:
        """Return what keeps Ray from putting a worker on the avoided nodes."""
        return {"ray.io/node-id": f"!in({','.join(self.avoided_nodes)})"} if self.avoided_nodes else {}

    def suits(self, wanted: "Placement") -> bool:
        """Whether a trial that would get `wanted` may run here. One that could share a GPU may have it alone."""
        return self in (wanted, replace(wanted, workers_per_gpu=1))

    def room(self, nodes: Sequence[Node]) -> int:
        """Return how many such workers the nodes hold."""
        room = 0
        for node in nodes:
            by_cpus = int(node.get("CPU", 0) // self.cpus_per_worker)
            by_gpus = int(node.get("GPU", 0) * self.workers_per_gpu)
            room += min(by_cpus, by_gpus) if self.use_gpu else by_cpus
        return room

    def applied_to(self, job: Job) -> Job:
        """Return the job with its `scaling.*` filled in."""
        keys = {"workers": self.workers, "use_gpu": self.use_gpu, "cpus_per_worker": self.cpus_per_worker}
        return job.model_copy(update={"scaling": job.scaling.model_copy(update=keys)})

    def __str__(self) -> str:
        share = counted(self.cpus_per_worker, "CPU")
        if self.use_gpu:
            share += " and 1 GPU" if self.workers_per_gpu == 1 else f" and 1/{self.workers_per_gpu} of a GPU"
        return f"1 worker with {share}" if self.workers == 1 else f"{self.workers} workers with {share} each"


def usable_cpus() -> int:
    """Return the cores that this process may use, within its affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def this_machine() -> Node:
    """Count this machine's cores, and its GPUs whether or not they work."""
    import torch

    return {"CPU": usable_cpus(), "GPU": torch.cuda.device_count()}


def place(
    scaling: Scaling, nodes: Sequence[Node], embedded: bool, alone: bool = True, waits: bool = False
) -> Placement:
    """Fill in what the job leaves open. Unless it `waits` for more nodes, workers that do not fit are refused.

    A run that is `alone` on this machine, with or without an `embedded` Ray, takes all of it. A trial is not alone.
    """
    cpus = _total(nodes, "CPU")
    gpus = _total(nodes, "GPU")
    takes_all = embedded and alone
    use_gpu = gpus > 0 if scaling.use_gpu is None else scaling.use_gpu
    workers = scaling.workers or (max(gpus, 1) if takes_all and use_gpu else 1)
    cpus_per_worker = scaling.cpus_per_worker or (max(cpus // workers, 1) if takes_all else 1)
    placement = Placement(workers, use_gpu, cpus_per_worker)
    if placement.room(nodes) < workers and not waits:
        where = "this machine has" if embedded else f"the cluster has, on {counted(len(nodes), 'node')},"
        raise too_small(placement, nodes, where)
    return placement


def too_small(placement: Placement, nodes: Sequence[Node], where: str) -> JobError:
    cpus = _total(nodes, "CPU")
    gpus = _total(nodes, "GPU")
    lacks_gpus = placement.use_gpu and not gpus
    remedy = "Set scaling.use_gpu=false" if lacks_gpus else "Lower scaling.workers or scaling.cpus_per_worker"
    return JobError(
        f"The job needs {placement}, but {where} {counted(cpus, 'CPU')} and {counted(gpus, 'GPU')}, "
        f"which is room for {placement.room(nodes)}. {remedy}, or use a larger cluster."
    )


def _total(nodes: Sequence[Node], kind: str) -> int:
    return int(sum(node.get(kind, 0) for node in nodes))
