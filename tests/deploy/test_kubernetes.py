"""The manifests in k8s/, the commands that their pods run, and the image."""

import functools
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import requests
import yaml
from typer.testing import CliRunner

from ical_ray.cli.app import app
from ical_ray.pipelines.images.spec import DEFAULT_MODEL as DEFAULT_IMAGE_MODEL
from ical_ray.pipelines.text_encoder.spec import DEFAULT_MODEL as DEFAULT_TEXT_MODEL
from ical_ray.pipelines.text_encoder.spec import MULTILINGUAL_MODEL
from tests.conftest import require_weights
from tests.support import kube
from tests.support.kube import ROOT

OVERLAYS = sorted(folder.name for folder in (ROOT / "k8s/overlays").iterdir())
VERBS = ["train", "compare", "tune"]
DOCKERFILE = (ROOT / "k8s/Dockerfile").read_text().replace("\\\n", "")
MANUAL = (ROOT / "docs/kubernetes.md").read_text()
every_overlay = pytest.mark.parametrize("overlay", OVERLAYS)


@functools.cache
def platform(overlay):
    return kube.render(ROOT / "k8s/overlays" / overlay)


@functools.cache
def jobs(overlay):
    return kube.render(ROOT / "k8s/jobs" / overlay)


def everything(overlay):
    return platform(overlay) | jobs(overlay)


def pods(overlay):
    return [pod for resource in everything(overlay).values() for pod in kube.pods_of(resource)]


def containers(overlay):
    return [container for pod in pods(overlay) for container in pod["spec"]["containers"]]


def instructions(word):
    return re.findall(rf"^{word} (.*)", DOCKERFILE, re.MULTILINE)


def copied():
    return {source for line in instructions("COPY") for source in line.split()[:-1]}


def variables(container):
    return {each["name"]: each.get("value") for each in container.get("env", [])}


# The manifests as kustomize renders them


@every_overlay
def test_the_platform_starts_no_job_and_the_jobs_hold_no_platform(overlay):
    assert not kube.of_kind(platform(overlay), "RayJob")
    assert sorted(jobs(overlay)) == sorted(f"RayJob/{verb}" for verb in VERBS)
    assert all(job["metadata"]["labels"]["job"] == job["metadata"]["name"] for job in jobs(overlay).values())


@every_overlay
def test_each_job_is_retried_on_a_copy_of_the_overlays_cluster(overlay):
    cluster = platform(overlay)["RayCluster/ical"]
    for job in jobs(overlay).values():
        assert job["spec"]["rayClusterSpec"] == cluster["spec"]
        assert job["metadata"]["namespace"] == cluster["metadata"]["namespace"]
        assert job["spec"]["backoffLimit"] > 0
        assert job["spec"]["shutdownAfterJobFinishes"]
    names = [re.search(r" name=(\S+)", job["spec"]["entrypoint"]) for job in jobs(overlay).values()]
    assert len({name[1] for name in names if name}) == len(names), "only a name of its own lets a retry resume"


@every_overlay
def test_the_operators_rules_hold(overlay):
    for resource in kube.of_kind(everything(overlay), "RayCluster", "RayJob"):
        assert kube.broken_rules(resource) == []


@every_overlay
def test_rays_autoscaler_reads_the_groups(overlay):
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    cluster = platform(overlay)["RayCluster/ical"]
    assert cluster["spec"]["enableInTreeAutoscaling"]
    assert cluster["spec"]["autoscalerOptions"]["version"] == "v2"
    head, workers = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"].values()
    assert head["resources"].get("CPU", 0) == head["resources"].get("GPU", 0) == 0
    assert workers["resources"].get("GPU", 0) == (overlay == "gpu")
    assert workers["resources"]["CPU"] > 1
    assert workers["min_workers"] == 0 < workers["max_workers"]


@every_overlay
def test_rays_version_agrees_everywhere(overlay):
    pinned = re.search(r"^ray==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1]
    resources = kube.of_kind(everything(overlay), "RayCluster", "RayJob")
    assert {kube.cluster_spec(resource)["rayVersion"] for resource in resources} == {pinned} == {version("ray")}
    (image,) = {container["image"] for container in containers(overlay) if container["name"] != "postgres"}
    assert image.partition(":")[2] not in ("", "latest")
    installs = [part for line in instructions("RUN") for part in line.split("&&") if "pip install" in part]
    assert installs
    assert all("--constraint constraints.txt" in part or part.split()[-2:] == ["--no-deps", "."] for part in installs)


@every_overlay
def test_every_ray_node_mounts_the_storage_at_one_path(overlay):
    head, *workers = (group["template"]["spec"] for group in kube.groups_of(platform(overlay)["RayCluster/ical"]))
    storage = Path(variables(head["containers"][0])["ICAL_STORAGE"])
    places = set()
    for pod in head, *workers:
        (mount,) = (each for each in pod["containers"][0]["volumeMounts"] if storage.is_relative_to(each["mountPath"]))
        (volume,) = (each for each in pod["volumes"] if each["name"] == mount["name"])
        places.add((mount["mountPath"], volume["persistentVolumeClaim"]["claimName"]))
    ((_, claim),) = places
    assert platform(overlay)[f"PersistentVolumeClaim/{claim}"]["spec"]["accessModes"] == ["ReadWriteMany"]


@every_overlay
def test_ray_asks_for_a_token_and_no_manifest_holds_a_secret(overlay):
    for resource in kube.of_kind(everything(overlay), "RayCluster", "RayJob"):
        assert kube.cluster_spec(resource)["authOptions"] == {"mode": "token"}
    assert not kube.of_kind(everything(overlay), "Secret")
    assert not re.search(r"://[^/\s]*:[^/\s]*@", json.dumps(everything(overlay)))
    for container in containers(overlay):
        assert not [name for name, value in variables(container).items() if value and re.search("PASS|TOKEN|KEY", name)]


@every_overlay
def test_only_the_head_may_speak_to_kubernetes(overlay):
    holders = [pod for pod in pods(overlay) if pod["spec"].get("automountServiceAccountToken", True)]
    assert {pod["metadata"]["labels"][kube.COMPONENT] for pod in holders} == {"ray-head"}


@every_overlay
def test_nothing_is_exposed(overlay):
    assert not kube.of_kind(everything(overlay), "Ingress", "Gateway", "HTTPRoute")
    ways_out = "NodePort|LoadBalancer|externalIPs|hostPort|hostNetwork|enableIngress|ingressOptions"
    assert not re.search(ways_out, json.dumps(everything(overlay)))


@every_overlay
def test_the_policies_allow_just_the_connections_that_are_needed(overlay):
    own = {pod["metadata"]["labels"][kube.COMPONENT]: ("ical", pod["metadata"]["labels"]) for pod in pods(overlay)}
    own["unlabelled"] = "ical", {}
    ends = own | {
        "operator": ("ray-system", {kube.COMPONENT: "kuberay-operator"}),
        "another operator": ("default", {kube.COMPONENT: "kuberay-operator"}),
        "another head": ("default", own["ray-head"][1]),
        "dns": ("kube-system", {"k8s-app": "kube-dns"}),
        "api server": "10.0.0.1",
        "internet": "203.0.113.1",
    }
    ports, nodes = [53, 443, 5000, 5432, 6379, 6443, 8265, 40000], ["ray-head", "ray-worker"]
    policies = kube.of_kind(platform(overlay), "NetworkPolicy")
    allowed = {
        (source, target, port)
        for source, target, port in itertools.product(ends, ends, ports)
        if (source in own or target in own) and kube.may_connect(policies, "ical", ends[source], ends[target], port)
    }
    assert allowed == {
        *itertools.product(nodes, nodes, ports),
        *((source, "dns", 53) for source in own),
        ("ray-submitter", "ray-head", 8265),
        ("operator", "ray-head", 8265),
        ("ray-head", "api server", 443),
        ("ray-head", "api server", 6443),
        ("ray-head", "mlflow", 5000),
        ("mlflow", "postgres", 5432),
    }


def test_the_manuals_edits_reach_the_platform_and_a_job_of_ones_own(tmp_path):
    site, own_job = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    k8s = shutil.copytree(ROOT / "k8s", tmp_path / "k8s")
    overlay, listed = k8s / "overlays/cpu/kustomization.yaml", k8s / "jobs/common/jobs.yaml"
    overlay.write_text(yaml.safe_dump(yaml.safe_load(overlay.read_text()) | yaml.safe_load(site) | {"namespace": "a"}))
    listed.write_text(listed.read_text() + own_job)
    assert kube.render(overlay.parent)["PersistentVolumeClaim/shared"]["spec"]["storageClassName"] == "YOUR_CLASS"
    job = kube.render(k8s / "jobs/cpu")["RayJob/tickets"]
    assert kube.broken_rules(job) == []
    found = {(pod["metadata"]["namespace"], pod["spec"]["containers"][0]["image"]) for pod in kube.pods_of(job)}
    assert found == {("a", "REGISTRY/ical-ray:cpu")}


# The commands that the pods run


class ReachedRay(BaseException):
    pass


@pytest.fixture
def run_entrypoint(monkeypatch, tmp_path):
    """Up to the first contact with Ray, by when the command has checked all that it can."""
    import ray

    def reach(*arguments, **settings):
        raise ReachedRay

    monkeypatch.setattr(ray, "init", reach)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    monkeypatch.setenv("ICAL_STORAGE", str(tmp_path / "runs"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app").mkdir()
    for line in DOCKERFILE.partition("WORKDIR /app")[2].splitlines():
        if line.startswith("COPY"):
            source = ROOT / line.split()[1]
            (tmp_path / "app" / source.name).symlink_to(source)

    def run(entrypoint):
        words = shlex.split(entrypoint.replace(" /app/", f" {tmp_path}/app/"))
        assert words[:3] == ["python", "-m", "ical_ray"]
        return CliRunner().invoke(app, words[3:], catch_exceptions=False)

    return run


@every_overlay
@pytest.mark.parametrize("verb", VERBS)
def test_the_cli_accepts_each_entrypoint(run_entrypoint, overlay, verb):
    entrypoint = jobs(overlay)[f"RayJob/{verb}"]["spec"]["entrypoint"]
    assert entrypoint.split()[3] == verb
    with pytest.raises(ReachedRay):
        pytest.fail(run_entrypoint(entrypoint).output)


@pytest.mark.parametrize(
    ("verb", "right", "wrong"),
    [("train", "scaling.workers", "scaling.wokers"), ("compare", "ical]", "icla]"), ("tune", "/tune_spaces", "/docs")],
)
def test_the_cli_refuses_a_mistyped_entrypoint(run_entrypoint, verb, right, wrong):
    assert run_entrypoint(jobs("cpu")[f"RayJob/{verb}"]["spec"]["entrypoint"].replace(right, wrong)).exit_code == 2


def test_mlflow_starts_with_its_arguments_and_answers_to_the_name_that_the_head_uses(tmp_path):
    """On SQLite, so that the tests need no PostgreSQL."""
    (container,) = (each for each in containers("cpu") if each["name"] == "mlflow")
    head = kube.groups_of(platform("cpu")["RayCluster/ical"])[0]["template"]["spec"]["containers"][0]
    host = variables(head)["MLFLOW_TRACKING_URI"].removeprefix("http://")
    name, _, service_port = host.partition(":")
    assert [each["port"] for each in platform("cpu")[f"Service/{name}"]["spec"]["ports"]] == [int(service_port)]
    assert f"--port={service_port}" in container["args"]
    (port,) = kube.free_ports(1)
    local = ["--host=127.0.0.1", f"--port={port}", f"--backend-store-uri=sqlite:///{tmp_path}/db"]
    command = [sys.executable, "-m", *container["command"], *container["args"], *local]
    command.append(f"--artifacts-destination={tmp_path}/files")
    environment = os.environ | {name: value for name, value in variables(container).items() if value}

    def status(method, path, host, **settings):
        try:
            url = f"http://127.0.0.1:{port}{path}"
            return requests.request(method, url, headers={"Host": host}, timeout=60, **settings).status_code
        except requests.ConnectionError:
            return None

    def probes_pass():
        probes = (container[f"{kind}Probe"] for kind in ("startup", "readiness", "liveness"))
        return all(status("GET", probe["httpGet"]["path"], "10.1.2.3:5000") == 200 for probe in probes)  # by pod IP

    with kube.running(command, tmp_path / "log", probes_pass, env=environment, cwd=tmp_path):
        experiment = "/api/2.0/mlflow/experiments/get?experiment_id=0"
        assert [status("GET", experiment, each) for each in (host, "localhost:5001", "other:5000")] == [200, 200, 403]
        assert status("PUT", "/api/2.0/mlflow-artifacts/artifacts/0/a.txt", host, data="kept") == 200
    assert (tmp_path / "files/0/a.txt").read_text() == "kept"


# The image, as far as it can be checked without building it


def test_the_build_context_is_just_what_the_image_copies():
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in ignored
    assert copied() == {line[1:] for line in ignored if line.startswith("!")}
    assert all((ROOT / source).exists() for source in copied())


def test_the_image_has_what_its_package_is_built_from():
    named = re.findall(r'^(?:readme|license-files) = \[?"(.*?)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)
    assert {"pyproject.toml", "ical_ray", *named} <= copied()


def test_the_image_runs_offline_as_a_user_that_kubernetes_can_see_is_not_root():
    assert re.fullmatch(r"[1-9]\d*:\d+", instructions("USER")[-1])
    assert "HF_HUB_OFFLINE=1" in " ".join(instructions("ENV")).split()


@pytest.mark.usefixtures("pretrained_encoder", "pretrained_dinov2")
def test_the_images_script_loads_the_default_encoders_offline_and_fails_for_one_that_is_absent():
    require_weights(MULTILINGUAL_MODEL.removeprefix("hf:"))
    require_weights("timm/resnet18.a1_in1k")
    command = [sys.executable, "k8s/load_encoders.py", "hf:nobody/nothing"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    shipped = "\n".join(file.read_text() for folder in ("jobs", "tune_spaces") for file in (ROOT / folder).iterdir())
    of_shipped_jobs = re.findall(r"^[^#\n]*?\b((?:hf|timm):[\w./-]+)", shipped, re.MULTILINE)
    loaded = {line.removeprefix("Loaded ") for line in done.stdout.splitlines()}
    assert loaded == {DEFAULT_TEXT_MODEL, MULTILINGUAL_MODEL, DEFAULT_IMAGE_MODEL, *of_shipped_jobs}
    assert all(f"| `{model}` |" in MANUAL for model in loaded)
    assert done.returncode == 1


# A real API server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with kube.api_server(tmp_path_factory.mktemp("kubernetes")) as client:
        # A dry run creates nothing, and pod security reads the namespace's labels.
        client.kubectl("apply", "-f-", stdin=yaml.safe_dump(platform("cpu")["Namespace/ical"]))
        yield client


@every_overlay
def test_the_server_accepts_the_overlay_and_its_jobs(server, overlay):
    for folder in f"k8s/overlays/{overlay}", f"k8s/jobs/{overlay}":
        server.kubectl("apply", "--validate=strict", "--kustomize", folder)
    stored = json.loads(server.kubectl("get", "rayclusters,rayjobs", "--namespace=ical", "--output=json"))["items"]
    assert [kube.groups_of(each)[1]["groupName"] for each in stored] == [overlay] * 4
    server.kubectl("delete", "--kustomize", f"k8s/jobs/{overlay}")


@every_overlay
def test_every_pod_passes_restricted_security(server, overlay):
    labels = platform(overlay)["Namespace/ical"]["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    assert len(pods(overlay)) == 4 + 3 * len(VERBS)
    server.dry_run(*pods(overlay))


def test_the_manuals_commands_lead_from_nothing_to_a_submitted_search(tmp_path):
    """The verbs that are left out need a pod."""
    commands = re.findall(r"^(kubectl (?:apply|config|create|delete|get) .*)", MANUAL, re.MULTILINE)
    references = [each["valueFrom"] for c in containers("cpu") for each in c.get("env", []) if "valueFrom" in each]
    with kube.api_server(tmp_path) as empty:
        printed = "".join(empty.run("bash", "-c", command) for command in commands)
        for secret in (each["secretKeyRef"] for each in references):
            assert secret["key"] in json.loads(empty.kubectl("get", "secret", secret["name"], "-ojson"))["data"]
    assert re.findall(r"rayjob.ray.io/(\S+) created", printed) == ["tune"]
