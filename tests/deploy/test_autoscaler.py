"""Ray's own autoscalers, with nodes that they start on this machine."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FakeMultiNodeProvider

from tests.support.commands import Command, free_port, marking


@contextmanager
def autoscaler(version, resources):
    """Ray's own autoscaler, which may start two nodes on this machine beside a head without cores."""
    head = "ray.head.default"
    port = free_port()
    # Under its own type, this provider needs a file of defaults that Ray's wheel lacks.
    provider = {"type": "external", "module": f"{FakeMultiNodeProvider.__module__}.FakeMultiNodeProvider"}
    provider |= {"gcs_address": f"127.0.0.1:{port}", "launch_multiple": True}
    provider |= dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True)
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": provider | {"head_node_id": FAKE_HEAD_NODE_ID},
        "head_node_type": head,
        "available_node_types": {
            head: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "small": {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "upscaling_speed": 1.0,
        "idle_timeout_minutes": 10,
        **{name: {} for name in ("auth", "docker", "file_mounts")},
        **{f"{name}_commands": [] for name in ("initialization", "setup", "head_setup", "worker_setup")},
        **{name: [] for name in ("head_start_ray_commands", "worker_start_ray_commands", "cluster_synced_files")},
    }
    of_the_head = {
        "RAY_FAKE_CLUSTER": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
    }
    if version == 2:
        of_the_head |= {"RAY_enable_autoscaler_v2": "1", "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID}
    with tempfile.TemporaryDirectory() as scratch, marking() as variables:
        file = Path(scratch, "cluster.yaml")
        file.write_text(json.dumps(config))
        ray = Path(sys.executable).with_name("ray")
        variables = variables | {"RAY_TMPDIR": scratch, "RAY_AUTH_MODE": "token"}
        subprocess.run(
            [ray, "get-auth-token", "--generate"], env=os.environ | variables, capture_output=True, check=True
        )
        options = [f"--port={port}", "--num-cpus=0", "--include-dashboard=false", f"--autoscaling-config={file}"]
        subprocess.run([ray, "start", "--head", *options], env=os.environ | variables | of_the_head, check=True)
        yield variables | {"RAY_ADDRESS": f"127.0.0.1:{port}"}


def test_a_job_waits_for_the_autoscalers_nodes_unless_they_can_never_come(tickets, tmp_path):
    keys = tickets | {"storage": tmp_path, "train.epochs": 2}
    with autoscaler(2, {"CPU": 1}) as environment:
        command = Command("train", keys | {"scaling.workers": 2}, environment)
        assert command.result()["epochs"] == 2
        assert re.search(r"Waiting for nodes, 30 minutes at most: .* room for 0\nThe nodes are there", command.said)
        refused = Command("train", keys | {"scaling.workers": 3}, environment).ends(2)
        assert "the autoscaler can add no more that fit, and the cluster has 2 CPUs" in refused


def test_the_older_autoscaler_is_waited_for_too_and_its_gpus_are_tried(tmp_path):
    script = (
        "import ray; from ical_ray.backends.ray.nodes import admit; from ical_ray.config.job import Scaling; "
        "from ical_ray.io.paths import locate; ray.init(); "
        f"print(*admit([Scaling(workers=2)], locate('{tmp_path}'), False, True))"
    )
    with autoscaler(1, {"CPU": 2, "GPU": 9}) as environment:  # more than a real machine's torch sees
        done = subprocess.run(
            [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True, timeout=300
        )
    assert "2 workers with 1 CPU each" in done.stdout, done.stderr
    assert "Using the CPUs, since torch cannot use the GPUs that Ray counts" in done.stderr
