"""A real Kubernetes API server, and stand-ins for the operator and the network, which do not run without nodes."""

import copy
import ipaddress
import os
import re
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

ROOT = Path(__file__).parents[2]
PATH = f"{ROOT / '.tools/kubernetes/bin'}{os.pathsep}{os.environ['PATH']}"
COMPONENT = "app.kubernetes.io/component"


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    return shutil.which(name, path=PATH) or lacking(f"{name}: run `make kubernetes-tools`")


def crds():
    folder = Path(os.environ.get("KUBERAY_CRDS", ""))
    if not (folder / "ray.io_rayjobs.yaml").is_file():
        lacking("KubeRay's CRDs: set $KUBERAY_CRDS to ray-operator/config/crd/bases of its source")
    return folder


def render(folder):
    """Each resource under `Kind/name`."""
    done = subprocess.run([program("kubectl"), "kustomize", folder], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in yaml.safe_load_all(done.stdout)}


def of_kind(resources, *kinds):
    return [resource for resource in resources.values() if resource["kind"] in kinds]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running(command, log, ready=lambda: True, **settings):
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream, stderr=stream, **settings) as process:
        try:
            deadline = time.monotonic() + 180
            while not ready():
                assert process.poll() is None, log.read_text()[-3000:]
                assert time.monotonic() < deadline, log.read_text()[-3000:]
                time.sleep(0.5)
            yield
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


class Refused(Exception):
    pass


class Client:
    def __init__(self, folder):
        self.environment = os.environ | {
            "PATH": PATH,
            "KUBECONFIG": str(folder / "config"),
            "KUBECACHEDIR": str(folder / "cache"),
        }

    def run(self, *command, stdin=""):
        settings = {"capture_output": True, "text": True, "timeout": 120}
        done = subprocess.run(command, input=stdin, env=self.environment, cwd=ROOT, **settings)
        if done.returncode:
            raise Refused(done.stderr)
        return done.stdout

    def kubectl(self, *arguments, stdin=""):
        return self.run("kubectl", "--warnings-as-errors", *arguments, stdin=stdin)

    def dry_run(self, *resources):
        self.kubectl("apply", "--dry-run=server", "--validate=strict", "-f-", stdin=yaml.safe_dump_all(resources))

    def ready(self):
        try:
            return self.kubectl("get", "--raw=/readyz") == "ok"
        except Refused:
            return False


@contextmanager
def api_server(folder):
    """With KubeRay's CRDs. It has no controller and no node, so it admits resources and starts nothing."""
    program("kubectl")
    definitions, etcd, apiserver = crds(), program("etcd"), program("kube-apiserver")
    token, key = secrets.token_hex(16), folder / "signing.key"
    port, store_port, peer_port = free_ports(3)
    store = f"http://127.0.0.1:{store_port}"
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    key.write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(*form))
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(yaml.safe_dump(config))
    etcd_command = [
        etcd,
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls=http://127.0.0.1:{peer_port}",
    ]
    apiserver_command = [
        apiserver,
        f"--etcd-servers={store}",
        f"--cert-dir={folder}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--token-auth-file={folder / 'tokens'}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--disable-admission-plugins=ServiceAccount",  # no controller creates the accounts
    ]
    client = Client(folder)
    with running(etcd_command, folder / "etcd.log"), running(apiserver_command, folder / "api.log", client.ready):
        client.run("kubectl", "apply", "--server-side", "-f", definitions)
        client.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=90s")
        yield client


def cluster_spec(resource):
    return resource["spec"].get("rayClusterSpec", resource["spec"])


def groups_of(resource):
    spec = cluster_spec(resource)
    return [spec["headGroupSpec"], *spec["workerGroupSpecs"]]


def pods_of(resource):
    """The pods that its controller would ask for. Pod security judges only these, never a Ray resource."""
    resource = copy.deepcopy(resource)
    spec, templates = resource.get("spec"), []
    if resource["kind"] in ("Deployment", "StatefulSet"):
        templates = [spec["template"]]
        for claim in spec.get("volumeClaimTemplates", []):
            name = claim["metadata"]["name"]
            volume = {"name": name, "persistentVolumeClaim": {"claimName": name}}
            spec["template"]["spec"].setdefault("volumes", []).append(volume)
    elif resource["kind"] in ("RayCluster", "RayJob"):
        templates = [group["template"] for group in groups_of(resource)]
        head = templates[0]["spec"]["containers"]
        options = cluster_spec(resource)["autoscalerOptions"]
        head.append(
            {"name": "autoscaler", "image": head[0]["image"], "securityContext": options.get("securityContext")}
        )
        if resource["kind"] == "RayJob":
            default = {"spec": {"containers": [{"name": "submitter", "image": head[0]["image"]}]}}
            templates.append(spec.get("submitterPodTemplate", default))
    name, namespace = resource["metadata"]["name"], resource["metadata"].get("namespace")
    return [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": template.get("metadata", {}) | {"name": f"{name}-{number}", "namespace": namespace},
            "spec": template["spec"],
        }
        for number, template in enumerate(templates)
    ]


def broken_rules(resource):
    """What KubeRay 1.7 or `ray start` would refuse in a RayCluster or RayJob that the schema accepts."""
    from ray.scripts.scripts import start

    name, job, spec = resource["metadata"]["name"], resource["spec"], cluster_spec(resource)
    is_job, groups, workers = resource["kind"] == "RayJob", groups_of(resource), spec["workerGroupSpecs"]
    pods = [group["template"]["spec"] for group in groups]
    head, auth = pods[0]["containers"][0], spec.get("authOptions", {})
    v2 = spec["autoscalerOptions"].get("version") == "v2"
    flags = {flag.removeprefix("--") for option in start.params for flag in option.opts}
    ports = {port["containerPort"] for port in head.get("ports", [])}
    rules = {
        "the name is a DNS-1035 label": re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name),
        "the name leaves room for suffixes": len(name) <= (47 if is_job else 53),
        "groups have names of their own": len({group["groupName"] for group in workers}) == len(workers),
        "minReplicas is within maxReplicas": all(0 <= g["minReplicas"] <= g["maxReplicas"] for g in workers),
        "rayStartParams are ray start's": all(set(group.get("rayStartParams", {})) <= flags for group in groups),
        "resources are given one way": not any(
            group.get("resources") and {"num-cpus", "num-gpus", "memory"} & set(group.get("rayStartParams", {}))
            for group in groups
        ),
        "Ray is the first container": all(pod["containers"][0]["name"] == "ray" for pod in pods),
        "the head declares no port or all": not ports or ports >= {6379, 8265, 10001},
        "autoscaler v2 restarts no pod": not v2 or all(pod.get("restartPolicy", "Never") == "Never" for pod in pods),
        "autoscaler v2 is chosen once": all(each["name"] != "RAY_enable_autoscaler_v2" for each in head.get("env", [])),
        "only v2 has idle times by group": v2 or not any("idleTimeoutSeconds" in group for group in workers),
        "a token needs rayVersion": auth.get("mode") != "token" or "rayVersion" in spec,
        "no field needs a feature gate": not {"networkPolicy", "tlsOptions", "historyServerOptions"} & set(spec),
    }
    if is_job:
        submitter = job.get("submitterPodTemplate")
        rules |= {
            "the mode has a submitter pod": job.get("submissionMode", "K8sJobMode") == "K8sJobMode",
            "the submitter suits a Job": not submitter or submitter["spec"].get("restartPolicy") == "Never",
            "retries need their own cluster": not (job.get("clusterSelector") and job.get("backoffLimit")),
            "a TTL or suspend needs shutdown": job.get("shutdownAfterJobFinishes")
            or not (job.get("ttlSecondsAfterFinished") or job.get("suspend")),
            "a job takes no Kubernetes token": not auth.get("enableK8sTokenAuth"),
            "the entrypoint is one plain command": not re.search(r"[;&|<>$`#()\n]", job["entrypoint"]),
        }
    return [rule for rule, holds in rules.items() if not holds]


def may_connect(policies, namespace, source, target, port):
    """As the NetworkPolicy reference defines it. An end is an IP address, or a pod as (namespace, labels)."""

    def permits(pod, direction, peers, other):
        if isinstance(pod, str) or pod[0] != namespace:
            return True
        specs = [policy["spec"] for policy in policies]
        specs = [spec for spec in specs if direction in spec["policyTypes"] and _selects(spec["podSelector"], pod[1])]
        return not specs or any(
            (not rule.get("ports") or any(each["port"] == port for each in rule["ports"]))
            and (not rule.get(peers) or any(_is_peer(peer, other, namespace) for peer in rule[peers]))
            for spec in specs
            for rule in spec.get(direction.lower(), [])
        )

    return permits(source, "Egress", "to", target) and permits(target, "Ingress", "from", source)


def _is_peer(peer, end, namespace):
    if isinstance(end, str):
        return "ipBlock" in peer and ipaddress.ip_address(end) in ipaddress.ip_network(peer["ipBlock"]["cidr"])
    namespaces = peer.get("namespaceSelector", {"matchLabels": {"kubernetes.io/metadata.name": namespace}})
    return (
        "ipBlock" not in peer
        and _selects(namespaces, {"kubernetes.io/metadata.name": end[0]})
        and _selects(peer.get("podSelector", {}), end[1])
    )


def _selects(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(each["operator"] == "In" for each in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in expressions
    )
