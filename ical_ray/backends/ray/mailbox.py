"""Channels between Ray's workers and the driver. One actor on the driver's node holds all of a command's messages."""

import pickle
import uuid
from collections import defaultdict
from typing import Any

import ray

from ical_ray.runs.channel import Channel


class _Mailbox:
    """The messages stay serialised here, so that this process imports no large library and starts at once."""

    def __init__(self) -> None:
        self.messages: dict[str, dict[str, bytes]] = defaultdict(dict)

    def put(self, channel: str, kind: str, message: bytes) -> None:
        self.messages[channel][kind] = message

    def get(self, channel: str, kind: str) -> bytes | None:
        return self.messages[channel].get(kind)

    def clear(self, channel: str) -> None:
        self.messages.pop(channel, None)


def start_mailbox() -> Any:
    """Return the actor's handle. The actor ends with the driver, at the latest."""
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    return ray.remote(num_cpus=0, label_selector=here)(_Mailbox).remote()


class RayChannel(Channel):
    def __init__(self, mailbox: Any) -> None:
        self._mailbox = mailbox
        self._id = uuid.uuid4().hex

    def _put(self, kind: str, message: Any, waits: bool) -> None:
        sent = self._mailbox.put.remote(self._id, kind, pickle.dumps(message))
        if waits:
            ray.get(sent)

    def _get(self, kind: str) -> Any:
        message = ray.get(self._mailbox.get.remote(self._id, kind))
        return None if message is None else pickle.loads(message)

    def _clear(self) -> None:
        self._mailbox.clear.remote(self._id)
