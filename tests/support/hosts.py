"""Machines on one switch, made of namespaces. No route leads away from them, and this machine's network stays as it is.

Each namespace is held by a process that reads a pipe from this one. So however this process ends, the kernel takes
the namespaces away, with their mounts, their cables and every process in them.
"""

import ctypes
import os
import shlex
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.commands import ROOT

NUMBERS = {"head": 1, "one": 2, "two": 3, "switch": 254}
ADDRESSES = {name: f"192.0.2.{number}" for name, number in NUMBERS.items()}
MAC_ADDRESSES = {name: f"02:00:00:00:00:{number:02x}" for name, number in NUMBERS.items()}
HOME = "/tmp/home"  # one path on every host, and another folder on each
CLONE_NEWNET = 0x40000000


@contextmanager
def network():
    """Give a switch with no host on it yet."""
    if os.geteuid():
        pytest.skip("needs root, to make hosts out of namespaces")
    script = "unshare --net --uts --mount --pid --fork --mount-proc ip link add name probe type bridge"
    probe = subprocess.run(script, shell=True, capture_output=True, text=True)
    if probe.returncode:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs iproute2, namespaces and bridges: {probe.stderr.strip()}")
    with ExitStack() as stack:
        yield Switch(stack)


class Namespaces:
    """A network namespace and others, in which a script has run."""

    def __init__(self, kinds, script):
        self.kinds = ["--net", "--pid", *kinds]
        command = ["unshare", *self.kinds, "--fork", "bash", "-ec", f"ip link set lo up\n{script}\necho; read"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        assert self.holder.stdout.readline(), script
        (self.first_process,) = psutil.Process(self.holder.pid).children()
        self.pid = self.first_process.pid
        self.sockets = []

    def command(self, script):
        return ["nsenter", f"--target={self.pid}", *self.kinds, "bash", "-ec", script]

    def configure(self, script):
        subprocess.run(self.command(script), check=True)

    def publish(self, address, port):
        """Let a server on this process's loopback answer at that address in the namespace too."""
        with ThreadPoolExecutor(1) as thread:  # a thread enters a namespace alone, and a socket stays where it is made
            listener = thread.submit(self._listen, address, port).result()
        self.sockets.append(listener)
        threading.Thread(target=_relay, args=(listener, port), daemon=True).start()

    def _listen(self, address, port):
        with Path(f"/proc/{self.pid}/ns/net").open() as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
        return socket.create_server((address, port))

    def close(self):
        """Return once every process in the namespaces is gone."""
        while self.sockets:
            with self.sockets.pop() as listener:
                listener.shutdown(socket.SHUT_RDWR)
        with self.holder:
            pass


class Switch(Namespaces):
    def __init__(self, stack):
        script = f"""
            ip link add name switch address {MAC_ADDRESSES["switch"]} type bridge
            ip address add {ADDRESSES["switch"]}/24 dev switch
            ip link set switch up
        """
        super().__init__([], script)
        self.stack = stack
        self.cables = 0
        stack.callback(self.close)

    def add_host(self, name):
        """Boot a host of this name. An earlier one must have been closed."""
        host = Host(name)
        self.stack.callback(host.close)
        self.cables += 1
        host.port = f"port{self.cables}"
        # The switch has process ids of its own, so `ip` is given the file of the host's namespace.
        self.configure(f"""
            ip link add {host.port} type veth peer name eth0 address {MAC_ADDRESSES[name]} netns /proc/{host.pid}/ns/net
            ip link set {host.port} master switch up
        """)
        host.configure(f"ip address add {host.address}/24 dev eth0; ip link set eth0 up")
        # With ARP, a host would soon learn that another is unreachable. Behind a router, it learns nothing.
        for other in NUMBERS.keys() - {name}:
            host.configure(f"ip neighbour add {ADDRESSES[other]} lladdr {MAC_ADDRESSES[other]} dev eth0 nud permanent")
        return host

    def cut(self, host):
        """Drop every packet to and from the host. Its link stays up, and no connection is reset."""
        self.configure(f"ip link set {host.port} nomaster")

    def mend(self, host):
        self.configure(f"ip link set {host.port} master switch")


class Host(Namespaces):
    """A machine with its own name, processes, /tmp and home. The rest of its disk is this machine's, read-only."""

    def __init__(self, name):
        self.name = name
        self.address = ADDRESSES[name]
        others = [f"{address} {other}" for other, address in ADDRESSES.items() if other != name]
        hosts = "\n".join(["127.0.0.1 localhost", f"127.0.1.1 {name}", *others])  # as Debian and Ubuntu write it
        software = {Path(folder).resolve() for folder in (ROOT, sys.prefix, sys.base_prefix)}
        below_tmp = sorted(folder.relative_to("/tmp") for folder in software if folder.is_relative_to("/tmp"))
        script = f"""
            mount -t proc proc /proc
            hostname {name}
            mount -t tmpfs tmp /dev/shm
            for folder in {shlex.join(map(str, below_tmp))}; do
                mkdir -p "/dev/shm/$folder"
                mount --bind --read-only "/tmp/$folder" "/dev/shm/$folder"
            done
            mount --no-mtab --move /dev/shm /tmp
            mount -t tmpfs shm /dev/shm
            mkdir {HOME} /tmp/etc
            echo '{hosts}' > /tmp/etc/hosts
            echo 'hosts: files' > /tmp/etc/nsswitch.conf
            for file in hosts nsswitch.conf; do mount --bind /tmp/etc/$file /etc/$file; done
            mount -o remount,bind,ro /
        """
        super().__init__(["--uts", "--mount", "--ipc"], script)

    def path(self, path):
        """Return where this process finds one of the host's paths."""
        return Path(f"/proc/{self.pid}/root{path}")

    def processes(self, title):
        """Return the host's daemons and their descendants whose command line holds this text."""
        found = []
        for process in self.first_process.children(recursive=True):
            with suppress(psutil.Error):
                if title in " ".join(process.cmdline()):
                    found.append(process)
        return found


def _relay(listener, port):
    with suppress(OSError):  # the listener is closed
        while True:
            client, _ = listener.accept()
            threading.Thread(target=_join, args=(client, port), daemon=True).start()


def _join(client, port):
    with suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as server:
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=_copy, args=(client, server), daemon=True).start()
        _copy(server, client)


def _copy(source, target):
    with suppress(OSError):
        while chunk := source.recv(2**16):
            target.sendall(chunk)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
