"""How many workers of what size, and whether the cluster can ever hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from ical_ray.config.job import Job, Scaling
from ical_ray.errors import JobError
from ical_ray.report.sentences import counted

Nodes = Sequence[Mapping[str, float]]


@dataclass(frozen=True)
class Placement:
    workers: int
    use_gpu: bool
    cpus_per_worker: int

    @property
    def per_worker(self) -> dict[str, float]:
        return {"CPU": self.cpus_per_worker} | ({"GPU": 1} if self.use_gpu else {})

    def room(self, nodes: Nodes) -> int:
        """How many such workers the nodes hold."""
        return sum(min(int(node.get(kind, 0) // need) for kind, need in self.per_worker.items()) for node in nodes)

    def applied_to(self, job: Job) -> Job:
        return job.model_copy(update={"scaling": job.scaling.model_copy(update=asdict(self))})

    def __str__(self) -> str:
        share = counted(self.cpus_per_worker, "CPU") + (" and 1 GPU" if self.use_gpu else "")
        return f"1 worker with {share}" if self.workers == 1 else f"{self.workers} workers with {share} each"


def place(scaling: Scaling, nodes: Nodes, embedded: bool, alone: bool = True, waits: bool = False) -> Placement:
    """Fill in what the job leaves open. Unless it `waits` for more nodes, workers that do not fit are refused.

    A run that is alone on an embedded Ray takes all of it. A trial is not alone.
    """
    takes_all = embedded and alone
    cpus, gpus = _processors(nodes)
    use_gpu = gpus > 0 if scaling.use_gpu is None else scaling.use_gpu
    workers = scaling.workers or (max(gpus, 1) if takes_all and use_gpu else 1)
    placement = Placement(workers, use_gpu, scaling.cpus_per_worker or (max(cpus // workers, 1) if takes_all else 1))
    if placement.room(nodes) < workers and not waits:
        where = "this machine has" if embedded else f"the cluster has, on {counted(len(nodes), 'node')},"
        raise too_small(placement, nodes, where)
    return placement


def too_small(placement: Placement, nodes: Nodes, where: str) -> JobError:
    cpus, gpus = _processors(nodes)
    lacks_gpus = placement.use_gpu and not gpus
    remedy = "Set scaling.use_gpu=false" if lacks_gpus else "Lower scaling.workers or scaling.cpus_per_worker"
    return JobError(
        f"The job needs {placement}, but {where} {counted(cpus, 'CPU')} and {counted(gpus, 'GPU')}, "
        f"which is room for {placement.room(nodes)}. {remedy}, or use a larger cluster."
    )


def _processors(nodes: Nodes) -> list[int]:
    return [int(sum(node.get(kind, 0) for node in nodes)) for kind in ("CPU", "GPU")]
