"""Whether every node has this package, and sees the storage that the driver sees."""

import secrets
import socket

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ical_ray.backends.output import last_line
from ical_ray.errors import IcalError, JobError
from ical_ray.io.paths import Location
from ical_ray.version import __version__

_SHARE_IT = (
    "Set storage to an s3:// or gs:// URI that every node may write to, or to a folder that all mount at one path."
)
_INSTALL_IT = "Install it on every node, or submit the job with --runtime-env runtime-env.yaml."


def check_nodes(storage: Location) -> None:
    """Check the nodes that can hold a worker. One that joins later is checked by `require_shared`."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    probe = ray.remote(num_cpus=0, max_retries=0)(_probe)
    marker = f".probe-{secrets.token_hex(8)}"
    (storage / marker).write(b"")
    try:
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
        answers = [probe.options(scheduling_strategy=place).remote(storage, marker, __version__) for place in places]
        for node, answer in zip(nodes, answers, strict=True):
            try:
                ray.get(answer)
            except (ray.exceptions.RayTaskError, ray.exceptions.RuntimeEnvSetupError) as error:
                cause = getattr(error, "cause", None)
                if isinstance(cause, JobError):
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
    reply = storage / f"{marker}-{secrets.token_hex(4)}"
    try:
        reply.write(b"")
        reply.remove()
    except IcalError as error:
        raise JobError(f"On the node {socket.gethostname()}: {error} {_SHARE_IT}") from None


def require_shared(folder: Location, name: str) -> None:
    """Refuse a node that does not see this file, which the driver has written."""
    try:
        cause = None if (folder / name).exists() else f"It does not see the driver's files in {folder}."
    except IcalError as error:
        cause = str(error)
    if cause:
        raise JobError(f"The node {socket.gethostname()} does not share the storage. {cause} {_SHARE_IT}")
