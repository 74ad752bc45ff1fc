"""Every use of an API that Ray does not promise to keep. Check this file first when Ray is upgraded.

Each function imports its own, so that a name that Ray moves breaks only the feature that needs it.
"""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from ical_ray.environment import forced_attribute

if TYPE_CHECKING:
    from ray.train.torch import TorchConfig, TorchTrainer


def loopback_in_this_process() -> AbstractContextManager[None]:
    """Keep a node address of 127.0.0.1. Ray read the variable that says so when this process imported it."""
    from ray._private import ray_constants

    return forced_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False)


def has_launched_nodes() -> bool:
    """Whether an autoscaler launched any node. It gives each of its nodes an instance or a type."""
    if any(node.instance_id or node.ray_node_type_name for node in _status().cluster_resource_state.node_states):
        return True
    # The first autoscaler reports elsewhere.
    status = json.loads(_gcs_client().internal_kv_get(b"__autoscaling_status", None) or "{}")
    node_types = status.get("autoscaler_report", {}).get("active_nodes", ())
    return any(not node_type.startswith("node_") for node_type in node_types)


def is_infeasible(placement_group_id: str) -> bool:
    """Whether the autoscaler says that it can add no nodes for this placement group."""
    requests = _status().autoscaling_state.infeasible_gang_resource_requests
    return any(placement_group_id in request.details for request in requests)


def has_failed(node: dict[str, Any]) -> bool:
    """Whether this entry of `ray.nodes()` died, and was not shut down or drained."""
    from ray.core.generated.common_pb2 import NodeDeathInfo  # type: ignore[attr-defined]

    return not node["Alive"] and node["DeathReason"] == NodeDeathInfo.UNEXPECTED_TERMINATION


def head_counts_as_alive(node_id: str, timeout_seconds: float) -> bool:
    """Whether the head answers in time, and has not given this node up. No public call to it takes a timeout."""
    import ray

    try:
        (is_alive,) = _gcs_client().check_alive([ray.NodeID.from_hex(node_id)], timeout=timeout_seconds)
    except (ray.exceptions.RpcError, ray.exceptions.GetTimeoutError):
        return False
    return is_alive


def _status() -> Any:
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]

    return GetClusterStatusReply.FromString(_gcs_client().get_cluster_status())


def _gcs_client() -> Any:
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    return internal_kv_get_gcs_client()


def trainer_type(with_cleaner: bool, handle_ctrl_c: Callable[[Any], None]) -> "type[TorchTrainer]":
    """Return a `TorchTrainer` with two private methods replaced. Should one be renamed, Ray's own behaviour returns.

    The cleaner is a process that frees a dead controller's cores, which it learns of from the dashboard.
    `handle_ctrl_c` is given the controller, and installs the signal handler in place of Ray's.
    """
    from ray.train.torch import TorchTrainer

    left_out = {"DatasetsCallback"}  # it starts a process to deal out datasets, and the trainer is given none
    if not with_cleaner:
        left_out.add("PlacementGroupCleanerCallback")

    class Trainer(TorchTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            callbacks = super()._create_default_callbacks()  # type: ignore[misc]
            return [callback for callback in callbacks if type(callback).__name__ not in left_out]

        def _register_sigint_handler(self, controller: Any) -> None:
            handle_ctrl_c(controller)

    return Trainer


def torch_config_with(backend: str, start_group: Callable[[Any, Any], None]) -> "TorchConfig":
    """Return a `TorchConfig` whose process group is started by a function of the worker group and that config."""
    from ray.train.torch.config import TorchConfig, _TorchBackend

    class Backend(_TorchBackend):
        def on_start(self, worker_group: Any, backend_config: Any) -> None:
            start_group(worker_group, backend_config)

    class Config(TorchConfig):
        @property
        def backend_cls(self) -> type[_TorchBackend]:
            return Backend

    return Config(backend=backend)


def start_group_as_ray_does(workers: Any, config: Any) -> None:
    """Start the process group at a TCPStore on rank 0."""
    from ray.train.torch.config import _TorchBackend

    _TorchBackend().on_start(workers, config)
