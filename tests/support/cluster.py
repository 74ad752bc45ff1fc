"""Ray on separate hosts, started as docs/clusters.md says: a head without cores, and two nodes of one core each."""

import json
import os
import re
import subprocess
import sysconfig
import tempfile
import venv
from contextlib import contextmanager
from pathlib import Path

from tests.support.commands import ROOT, Command
from tests.support.hosts import HOME
from tests.support.startup import sitecustomize

MANUAL = (ROOT / "docs/clusters.md").read_text()
START, JOIN, SUBMIT, INSTALL = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)[:4]
EXPORTS = "".join(re.findall(r"^export .*\n", START + SUBMIT, re.MULTILINE))
ENVIRONMENT = "/tmp/environment"
# What keeps the libraries from reporting anywhere, and from asking metadata services.
SWITCHES = (
    *("RAY_USAGE_STATS_ENABLED", "RAY_USAGE_STATS_REPORT_URL", "MLFLOW_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"),
    *("DO_NOT_TRACK", "AWS_EC2_METADATA_DISABLED", "GOOGLE_APPLICATION_CREDENTIALS", "HF_HUB_OFFLINE"),
)
SMALL_STORE = f"--object-store-memory={2**28}"


def with_more(script, arguments):
    """Add arguments to the script's last command."""
    return f"{script.rstrip()} {arguments}\n"


class Shell(Command):
    """A script on a host."""

    def __init__(self, host, script, variables):
        self.errors = tempfile.NamedTemporaryFile()  # noqa: SIM115
        output = {"stdout": self.errors, "stderr": self.errors}
        self.process = subprocess.Popen(host.command(script), stdin=subprocess.DEVNULL, env=variables, **output)

    def result(self):
        """Return what `--json` has printed in the job's log."""
        said = self.ends(0)
        return json.JSONDecoder().raw_decode(said, said.index("\n{") + 1)[0]


class Cluster:
    def __init__(self, switch, variables):
        self.switch = switch
        self.variables = {name: os.environ[name] for name in SWITCHES} | variables
        self.variables |= {"HOME": HOME, "PATH": f"{ENVIRONMENT}/bin:{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}
        self.variables |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
        self.variables["PYTHONPATH"] = str(Path(sitecustomize.__file__).parent)
        self.head = self._boot("head")
        self.nodes = {}
        # Ray would look for its address on a route to the internet.
        self.run(with_more(START, f"--num-cpus=0 --node-ip-address={self.head.address} {SMALL_STORE}")).ends(0)
        self._add("one")
        self._add("two")

    def run(self, script, host=None):
        return Shell(host or self.head, f"cd\n{script}", self.variables)

    def submit(self, entrypoint, folder):
        return self.run(f"{EXPORTS}cd {folder}\nray job submit --working-dir . -- {entrypoint}")

    def _add(self, name):
        self.nodes[name] = self._boot(name)
        self.join(self.nodes[name])

    def replace(self, name):
        """Switch a node's host off, and add a new one."""
        self.nodes[name].close()
        self._add(name)

    def join(self, host):
        token = self.head.path(f"{HOME}/.ray/auth_token").read_text().strip()
        script = with_more(JOIN, f"--num-cpus=1 {SMALL_STORE}")
        self.run(f"export RAY_AUTH_TOKEN={token}\n{script}", host).ends(0)

    def train_workers(self):
        return [worker for host in self.nodes.values() for worker in host.processes("ray::RayTrainWorker")]

    @contextmanager
    def without_ical_ray(self):
        hosts = [self.head, *self.nodes.values()]
        for host in hosts:
            _package_on(host).unlink()
        try:
            yield
        finally:
            for host in hosts:
                _package_on(host).symlink_to(ROOT / "ical_ray")

    def _boot(self, name):
        """Give a new host a Python of its own, which links to this one's libraries, so that nothing is downloaded."""
        host = self.switch.add_host(name)
        host.path(f"{HOME}/ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = host.path(ENVIRONMENT)
        venv.create(environment, with_pip=False, symlinks=True)
        host.path("/tmp/site-packages").mkdir()  # under another name, the libraries would count as users' code
        for entry in Path(sysconfig.get_path("purelib")).resolve().iterdir():
            if "ical_ray" not in entry.name:
                host.path(f"/tmp/site-packages/{entry.name}").symlink_to(entry)
        _package_on(host).with_name("libraries.pth").write_text("/tmp/site-packages")
        _package_on(host).symlink_to(ROOT / "ical_ray")
        (environment / "bin/ray").write_text(
            f"#!{ENVIRONMENT}/bin/python\nfrom ray.scripts.scripts import main\nmain()\n"
        )
        (environment / "bin/ray").chmod(0o755)
        return host


def _package_on(host):
    return next(host.path(ENVIRONMENT).glob("lib/python*/site-packages")) / "ical_ray"
