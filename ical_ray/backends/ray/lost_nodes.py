"""A node that drops off the network: the driver says so, and a worker on that node ends itself."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import ray

from ical_ray.backends.ray import private
from ical_ray.io.watchdog import watchdog

SECONDS_BETWEEN_LOOKS = 2.0
# The head gives a silent node up after five health checks of 10 s, 3 s apart. Its workers must be gone by then.
SECONDS_WITHOUT_THE_HEAD = 30.0
log = logging.getLogger(__name__)


def announcing_lost_nodes() -> AbstractContextManager[None]:
    """Warn of each node that fails during the block. One that an autoscaler takes away has not failed."""
    known = {node["NodeID"] for node in _failed_nodes()}

    def announce() -> None:
        for node in _failed_nodes():
            if node["NodeID"] not in known:
                known.add(node["NodeID"])
                log.warning("The cluster has lost %s (%s)", node["NodeManagerHostname"], node["NodeManagerAddress"])

    return watchdog(announce, SECONDS_BETWEEN_LOOKS)


def _failed_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if private.has_failed(node)]


@contextmanager
def fenced() -> Iterator[None]:
    """End this worker's process if its node is cut off from the head during the block.

    Ray starts another in its place, and lets this one live on for minutes. Both would write to the run's folder.
    """
    done = threading.Event()
    node_id = ray.get_runtime_context().get_node_id()

    def watch() -> None:
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            if not private.head_counts_as_alive(node_id, SECONDS_WITHOUT_THE_HEAD) and not done.is_set():
                print("This node is cut off from the head, so its worker ends.", file=sys.stderr, flush=True)
                os._exit(1)  # the thread that trains may be blocked in a collective, or in a write

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
