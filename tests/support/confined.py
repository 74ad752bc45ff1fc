"""Commands in namespaces of their own: on a network that leads nowhere, or with folders that are read-only."""

import ipaddress
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

UNSHARE = ["unshare", "--map-root-user", "--mount", "--net"]
# Both ends of the cable lie in the namespace, so the address looks routable and no packet can leave.
NETWORK = [
    "ip link set lo up",
    "ip link add near type veth peer name far",
    "ip address add 192.0.2.7/24 dev near",
    "ip link set near up",
    "ip link set far up",
    "ip route add default dev near",
]
LISTENING = "0A"


def confined(*read_only):
    """Return what to put before a command. Skips the test where namespaces are not allowed."""
    mounts = [shlex.join(["mount", "--bind", "--read-only", str(folder), str(folder)]) for folder in read_only]
    prefix = [*UNSHARE, "sh", "-c", " && ".join([*NETWORK, *mounts, 'exec "$@"']), "confined"]
    if subprocess.run(["env", *prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs iproute2, and namespaces for users, mounts and the network")
    return prefix


def listening(pid):
    """Return the addresses on which anything listens in that process's network namespace."""
    found = set()
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, local, _, state, *_ = line.split()
            if state == LISTENING:
                found.add(_address(local.partition(":")[0]))
    return found


def _address(digits):
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    address = ipaddress.ip_address(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
    return getattr(address, "ipv4_mapped", None) or address
