"""Whether every node has this package, and sees the storage that the driver sees."""

import secrets
import socket

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ical_ray.backends.ray.connect import last_line
from ical_ray.errors import IcalError, JobError
from ical_ray.io.paths import Location
from ical_ray.version import __version__

_SHARE_IT = (
    "Set storage to an s3:// or gs:// URI that every node may write to, or to a folder that all mount at one path."
)
_INSTALL_IT = "Install it on every node, or submit the job with --runtime-env runtime-env.yaml."


def check_nodes(storage: Location) -> None:
    """Those that can hold a worker. One that joins later is checked by `require_shared`."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    probe = ray.remote(num_cpus=0, max_retries=0)(_probe)
    (storage / (marker := f".probe-{secrets.token_hex(8)}")).write(b"")
    try:
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
        answers = [probe.options(scheduling_strategy=place).remote(storage, marker, __version__) for place in places]
        for node, answer in zip(nodes, answers, strict=True):
            try:
                ray.get(answer)
            except (ray.exceptions.RayTaskError, ray.exceptions.RuntimeEnvSetupError) as error:
                if isinstance(cause := getattr(error, "cause", None), JobError):
                    raise cause from None
                reason = last_line(error)
                raise JobError(f"{node['NodeName']} cannot run ical-ray ({reason}). {_INSTALL_IT}") from None
            except ray.exceptions.RayError:  # the node has just left
                continue
    finally:
        (storage / marker).remove()


def _probe(storage: Location, marker: str, version: str) -> None:
    if version != __version__:
        raise JobError(f"{socket.gethostname()} has ical-ray {__version__}, and the driver {version}. {_INSTALL_IT}")
    require_shared(storage, marker)
    try:
        (storage / (own := f"{marker}-{secrets.token_hex(4)}")).write(b"")
        (storage / own).remove()
    except IcalError as error:
        raise JobError(f"On the node {socket.gethostname()}: {error} {_SHARE_IT}") from None


def require_shared(folder: Location, name: str) -> None:
    """`name` is a file that the driver has written there."""
    try:
        cause = None if (folder / name).exists() else f"It does not see the driver's files in {folder}."
    except IcalError as error:
        cause = str(error)
    if cause:
        raise JobError(f"The node {socket.gethostname()} does not share the storage. {cause} {_SHARE_IT}")
