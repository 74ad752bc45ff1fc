"""The nodes that a cluster has, and waiting for those that it lacks."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import ray
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.util.placement_group import placement_group, remove_placement_group

from ical_ray.backends.placement import Placement, place, too_small
from ical_ray.backends.ray.sharing import check_nodes
from ical_ray.config.job import Scaling
from ical_ray.errors import TrainingError
from ical_ray.io.paths import Location
from ical_ray.io.watchdog import watchdog

WAIT_MINUTES = 30.0
SECONDS_BETWEEN_LOOKS, SECONDS_BETWEEN_NOTICES = 2.0, 60.0
REFUSALS_TO_BELIEVE = 5  # looks in a row, so that the autoscaler has had a second round
log = logging.getLogger(__name__)


def live_nodes() -> list[Mapping[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def admit(scalings: Sequence[Scaling], storage: Location, embedded: bool, alone: bool) -> list[Placement]:
    """Returns once the cluster has been seen to hold each of them, on nodes that share the storage."""
    minutes = scalings[0].wait_minutes
    waits = not embedded and (can_grow() if minutes is None else minutes > 0)

    def placed() -> list[Placement]:
        return [place(scaling, live_nodes(), embedded, alone, waits) for scaling in scalings]

    if not embedded:
        met = set[Placement]()
        while unmet := [own for own in placed() if own not in met]:  # the nodes that come may bring the first GPUs
            _await_room(unmet[0], minutes)
            met.add(unmet[0])
        check_nodes(storage)
    return placed()


def can_grow() -> bool:
    """Ray tells no driver its autoscaler's limits. But a launcher gives each of its nodes an instance or a type."""
    if any(node.instance_id or node.ray_node_type_name for node in _status().cluster_resource_state.node_states):
        return True
    older = json.loads(internal_kv_get_gcs_client().internal_kv_get(b"__autoscaling_status", None) or "{}")
    return any(not kind.startswith("node_") for kind in older.get("autoscaler_report", {}).get("active_nodes", ()))


def _status() -> Any:
    return GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status())


def _await_room(placement: Placement, minutes: float | None) -> None:
    if placement.room(live_nodes()) >= placement.workers:
        if placement.room([ray.available_resources()]) < placement.workers:
            log.info("Other work fills the cluster. This job starts once there is room for %s", placement)
        return
    request = placement_group([placement.per_worker] * placement.workers)  # which is what an autoscaler acts on
    shortage, refusals = _Shortage(placement, minutes), 0
    try:
        while shortage.look():
            refusals = refusals + 1 if minutes is None and _is_refused(request.id.hex()) else 0
            if refusals == REFUSALS_TO_BELIEVE:
                raise too_small(placement, live_nodes(), "the autoscaler can add no more that fit, and the cluster has")
            time.sleep(SECONDS_BETWEEN_LOOKS)
    finally:
        remove_placement_group(request)


def _is_refused(request_id: str) -> bool:
    """The autoscaler also calls a request infeasible if only other work stands in its way."""
    refused = _status().autoscaling_state.infeasible_gang_resource_requests
    is_idle = ray.available_resources().get("CPU", 0) == ray.cluster_resources().get("CPU", 0)
    return is_idle and any(request_id in request.details for request in refused)


def keeping_room(placement: Placement, scaling: Scaling) -> AbstractContextManager[None]:
    """Once a node has left, Ray would wait for another without a word, and for ever."""
    return watchdog(_Shortage(placement, scaling.wait_minutes).look, SECONDS_BETWEEN_LOOKS)


class _Shortage:
    def __init__(self, placement: Placement, minutes: float | None) -> None:
        self.placement, self.minutes = placement, WAIT_MINUTES if minutes is None else minutes
        self.since: float | None = None
        self.said_at = 0.0

    def look(self) -> bool:
        """Whether nodes are lacking."""
        room, now = self.placement.room(live_nodes()), time.monotonic()
        if room >= self.placement.workers:
            if self.since is not None:
                log.info("The nodes are there, after %.0f s", now - self.since)
            self.since = None
            return False
        lack = f"the job needs {self.placement}, and the cluster has room for {room}"
        if self.since is None or now - self.said_at > SECONDS_BETWEEN_NOTICES:
            self.since, self.said_at = self.since or now, now
            log.info("Waiting for nodes, %.3g minutes at most: %s", self.minutes - (now - self.since) / 60, lack)
        if now - self.since > 60 * self.minutes:
            raise TrainingError(
                f"No node came in {self.minutes:g} minutes (scaling.wait_minutes): {lack}. "
                "Add nodes or lower scaling.workers, and repeat the command."
            )
        return True
