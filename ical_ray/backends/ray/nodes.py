"""The nodes that a cluster has, and waiting for those that it lacks."""

import logging
import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from ical_ray.backends.gpus import refusal, warn_of_cpus
from ical_ray.backends.placement import Node, Placement, place, too_small
from ical_ray.backends.ray import gpus, private
from ical_ray.backends.ray.sharing import check_nodes
from ical_ray.config.job import Scaling
from ical_ray.errors import TrainingError
from ical_ray.io.paths import Location
from ical_ray.io.watchdog import watchdog

WAIT_MINUTES = 30.0
SECONDS_BETWEEN_LOOKS = 2.0
SECONDS_BETWEEN_NOTICES = 60.0
REFUSALS_TO_BELIEVE = 5  # looks in a row, so that the autoscaler has had a second round
log = logging.getLogger(__name__)


def live_nodes(tries_gpus: bool = False) -> list[Node]:
    """Return each node's resources. With `tries_gpus`, they lack the GPUs that torch cannot use."""
    nodes = [node for node in ray.nodes() if node["Alive"]]
    faults = gpus.faulty_nodes() if tries_gpus else {}
    return [node["Resources"] | ({"GPU": 0} if node["NodeID"] in faults else {}) for node in nodes]


def can_grow() -> bool:
    """Whether the cluster has an autoscaler. Ray tells no driver that one's limits."""
    return private.has_launched_nodes()


def admit(scalings: Sequence[Scaling], storage: Location | None, embedded: bool, alone: bool) -> list[Placement]:
    """Return each job's workers, once the cluster has been seen to hold them on nodes that share the storage."""
    minutes = scalings[0].wait_minutes
    waits = not embedded and (can_grow() if minutes is None else minutes > 0)
    tries_gpus = any(scaling.use_gpu is not False for scaling in scalings)
    announced: set[str] = set()

    def placements() -> list[Placement]:
        nodes = live_nodes(tries_gpus)
        faults = gpus.faulty_nodes() if tries_gpus else {}
        if faults.keys() - announced:
            _announce_faults(gpus.describe(faults), scalings, nodes)
            announced.update(faults)
        return [gpus.avoiding_faulty_nodes(place(scaling, nodes, embedded, alone, waits)) for scaling in scalings]

    if not embedded:
        # The nodes that come may bring the first GPUs, or some that do not work, and so change the placements.
        met: set[Placement] = set()
        while unmet := [placement for placement in placements() if placement not in met]:
            _await_room(unmet[0], minutes)
            met.add(unmet[0])
        if storage:
            check_nodes(storage)
    return placements()


def _announce_faults(reason: str, scalings: Sequence[Scaling], nodes: Sequence[Node]) -> None:
    if any(node.get("GPU") for node in nodes):
        log.warning("Leaving some GPUs out, since %s", reason)
    elif any(scaling.use_gpu for scaling in scalings):
        raise refusal(reason)  # at once, since an autoscaler would only add more of the same
    else:
        warn_of_cpus(reason)


def keeping_room(placement: Placement, scaling: Scaling) -> AbstractContextManager[None]:
    """Watch for nodes that leave. Ray would wait for others without a word, and for ever.

    The block must be asking Ray for these workers, or an autoscaler would have no reason to bring a node back.
    """
    shortage = _Shortage(placement, scaling.wait_minutes)
    announced = set(placement.avoided_nodes)

    def check() -> None:
        shortage.persists()
        faults = _new_faults(placement, announced)
        if faults:
            log.warning("A worker may fail on a node that has joined, since %s", gpus.describe(faults))
            announced.update(faults)

    return watchdog(check, SECONDS_BETWEEN_LOOKS)


def _new_faults(placement: Placement, known: Collection[str]) -> dict[str, str]:
    faults = gpus.faulty_nodes() if placement.use_gpu else {}
    return {node_id: fault for node_id, fault in faults.items() if node_id not in known}


def _await_room(placement: Placement, minutes: float | None) -> None:
    """Return once there is room, or a node has come whose GPUs do not work."""
    if placement.room(live_nodes(placement.use_gpu)) >= placement.workers:
        if placement.room([ray.available_resources()]) < placement.workers:
            log.info("Other work fills the cluster. This job starts once there is room for %s", placement)
        return
    request = placement_group(  # which is what an autoscaler acts on
        [placement.per_worker] * placement.workers,
        bundle_label_selector=[placement.label_selector] * placement.workers,
    )
    shortage = _Shortage(placement, minutes)
    refusals = 0
    try:
        while shortage.persists() and not _new_faults(placement, placement.avoided_nodes):
            is_refused = minutes is None and _is_refused(request.id.hex())
            refusals = refusals + 1 if is_refused else 0
            if refusals == REFUSALS_TO_BELIEVE:
                nodes = live_nodes(placement.use_gpu)
                raise too_small(placement, nodes, "the autoscaler can add no more that fit, and the cluster has")
            time.sleep(SECONDS_BETWEEN_LOOKS)
    finally:
        remove_placement_group(request)


def _is_refused(request_id: str) -> bool:
    """The autoscaler also calls a request infeasible if only other work stands in its way."""
    is_idle = ray.available_resources().get("CPU", 0) == ray.cluster_resources().get("CPU", 0)
    return is_idle and private.is_infeasible(request_id)


class _Shortage:
    """Says that nodes are lacking, and gives up when they have been for too long."""

    def __init__(self, placement: Placement, minutes: float | None) -> None:
        self.placement = placement
        self.minutes = WAIT_MINUTES if minutes is None else minutes
        self.since: float | None = None
        self.said_at = 0.0

    def persists(self) -> bool:
        room = self.placement.room(live_nodes(self.placement.use_gpu))
        now = time.monotonic()
        if room >= self.placement.workers:
            if self.since is not None:
                log.info("The nodes are there, after %.0f s", now - self.since)
            self.since = None
            return False
        is_new = self.since is None
        self.since = self.since or now
        minutes_left = self.minutes - (now - self.since) / 60
        lack = f"the job needs {self.placement}, and the cluster has room for {room}"
        if is_new or now - self.said_at > SECONDS_BETWEEN_NOTICES:
            log.info("Waiting for nodes, %.3g minutes at most: %s", minutes_left, lack)
            self.said_at = now
        if minutes_left < 0:
            raise TrainingError(
                f"No node came in {self.minutes:g} minutes (scaling.wait_minutes): {lack}. "
                "Add nodes or lower scaling.workers, and repeat the command."
            )
        return True
