"""Which nodes' GPUs torch can use. The driver may have none, so a task on each node tries them."""

from dataclasses import replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ical_ray.backends.gpus import gpu_fault
from ical_ray.backends.output import last_line
from ical_ray.backends.placement import Placement
from ical_ray.backends.ray.embedded import runs_embedded
from ical_ray.errors import some

# The task reserves no GPU, so that it waits for none. This lets it see them all the same, from a new process.
_SEEING_ALL_GPUS = {"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}}
_faults: dict[str, str | None] = {}  # by the id of each node that has been tried


def faulty_nodes() -> dict[str, str]:
    """Return, by id, the living nodes with a GPU that torch cannot use, and why. Each node is tried once."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
    _try_gpus([node for node in nodes if node["NodeID"] not in _faults])
    return {node["NodeID"]: fault for node in nodes if (fault := _faults.get(node["NodeID"]))}


def avoiding_faulty_nodes(placement: Placement) -> Placement:
    """Keep workers with GPUs off those nodes. One that has left stays listed, so that the placement stays equal."""
    if not placement.use_gpu:
        return placement
    faulty_nodes()
    return replace(placement, avoided_nodes=tuple(node_id for node_id, fault in list(_faults.items()) if fault))


def count_usable() -> tuple[int, int]:
    """Return how many of the GPUs that torch can use are surely free, and how many there are."""
    faults = faulty_nodes()
    counts = {node["NodeID"]: node["Resources"].get("GPU", 0) for node in ray.nodes() if node["Alive"]}
    faulty = sum(counts.get(node_id, 0) for node_id in faults)
    free = ray.available_resources().get("GPU", 0)
    return int(max(free - faulty, 0)), int(sum(counts.values()) - faulty)


def describe(faults: dict[str, str]) -> str:
    """Return a clause that names the nodes, with the first one's reason."""
    hosts = sorted({node["NodeManagerHostname"] for node in ray.nodes() if node["NodeID"] in faults})
    return f"torch cannot use the GPUs that Ray counts on {some(hosts)} ({next(iter(faults.values()))})"


def _try_gpus(nodes: list[dict[str, Any]]) -> None:
    if not nodes:
        return
    # The process ends with its one call, and so frees its CUDA contexts.
    probe: Any = ray.remote(num_cpus=0, max_calls=1, max_retries=0, runtime_env=_SEEING_ALL_GPUS)(gpu_fault)
    answers = {}
    for node in nodes:
        on_that_node = probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False))
        answers[node["NodeID"]] = on_that_node.remote(int(node["Resources"]["GPU"]), not runs_embedded())
    for node_id, answer in answers.items():
        try:
            _faults[node_id] = ray.get(answer)
        except ray.exceptions.RayError as error:  # it lacks torch, the driver has crashed the process, or it has left
            _faults[node_id] = last_line(error).rstrip(". ")
