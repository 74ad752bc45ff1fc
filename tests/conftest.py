import functools
import http.server
import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from tests.support import samples
from tests.support.startup import sitecustomize

TIERS_WITHOUT_RAY = ("unit", "integration")


def pytest_configure(config):
    """Keep every library from contacting anything but this machine, and the tests out of the user's own folders."""
    home = Path(tempfile.mkdtemp(prefix="ical-home-"))
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    # Without this file, Ray's dashboard probes the cloud metadata services.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    os.environ.update(
        HOME=str(home),
        ICAL_STORAGE=str(home / "runs"),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",  # Ray reports once even that statistics are off
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on Linux too, this makes Ray use 127.0.0.1
        MLFLOW_DISABLE_TELEMETRY="true",
        ORT_DISABLE_TELEMETRY="1",
        DO_NOT_TRACK="true",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        GOOGLE_APPLICATION_CREDENTIALS=os.devnull,  # or a client that wants some asks the metadata server
        HF_HUB_OFFLINE="1",
    )
    python_path = [str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, python_path))
    for name in "RAY_ADDRESS", "MLFLOW_TRACKING_URI", "ICAL_TEXT_MIRROR":
        os.environ.pop(name, None)
    if hasattr(config, "workerinput"):  # one of several processes, whose threads would spin on each other's cores
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def may_use_ray(item):
    return item.path.relative_to(Path(__file__).parent).parts[0] not in TIERS_WITHOUT_RAY


def pytest_collection_modifyitems(items):
    """Run the tests about Ray last. Once this process is connected, `scaling.backend=auto` chooses Ray."""
    items.sort(key=may_use_ray)


@pytest.fixture(autouse=True)
def ray_stays_in_its_tiers(request):
    was_imported = "ray" in sys.modules
    yield
    if not was_imported and not may_use_ray(request.node):
        assert "ray" not in sys.modules, "This test imports Ray, so it belongs in tests/ray"


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("ICAL_TEST_DATA"):
        pytest.skip("needs the real data sets: set $ICAL_TEST_DATA to their folder")
    return Path(os.environ["ICAL_TEST_DATA"])


@pytest.fixture(scope="session")
def tickets(tmp_path_factory):
    """The keys of a small text job, with 101 training, 21 validation and 30 test rows."""
    folder = tmp_path_factory.mktemp("tickets")
    splits = {"path": 101, "val_path": 21, "test_path": 30}
    keys = {f"data.{key}": str(samples.write_tickets(folder / f"{key}.csv", rows)) for key, rows in splits.items()}
    model = {"model.name": "cnn-rand", "model.args.dim": 16}
    return keys | model | {"loss.name": "ical", "train.epochs": 8, "train.batch_size": 10}


@pytest.fixture(scope="session")
def finished_run(tickets, tmp_path_factory):
    """A run folder that no test may change."""
    return samples.train_locally(tickets | {"storage": tmp_path_factory.mktemp("runs"), "name": "done"}).folder.local


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """The keys of a small HCP job, with 41 training, 15 validation and 21 test images."""
    folder, splits = tmp_path_factory.mktemp("scenes"), {"path": 41, "val_path": 15, "test_path": 21}
    paths = {f"data.{key}": str(samples.write_scenes(folder / key, rows, rows)) for key, rows in splits.items()}
    return samples.TINY_HCP | paths


@pytest.fixture(scope="session")
def voc(real_data, tmp_path_factory):
    """The folder above VOCdevkit, with 600 real images."""
    folder = tmp_path_factory.mktemp("voc")
    for path in real_data.glob("voc/*-subset.tar"):
        shutil.unpack_archive(path, folder)
    return folder


@pytest.fixture
def web_server(tmp_path):
    """A folder, and the local address at which it is served."""
    (root := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield root, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def require_weights(repository):
    """The tests never contact a model hub, so the weights must be in its cache."""
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(repository, "model.safetensors"), str):
        pytest.skip("needs pretrained weights: run `make test-models`")


@pytest.fixture(scope="session")
def pretrained_resnet():
    require_weights("timm/resnet18.a1_in1k")
    return "timm:resnet18.a1_in1k"


@pytest.fixture(scope="session")
def pretrained_dinov2():
    require_weights("timm/vit_small_patch14_dinov2.lvd142m")
    return "timm:vit_small_patch14_dinov2.lvd142m"


@pytest.fixture(scope="session")
def pretrained_encoder():
    require_weights("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture(scope="session")
def multilingual_encoder(pretrained_encoder):
    require_weights("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return samples.write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def colours_run(tmp_path_factory):
    """A run folder whose model tells red images from blue ones, and that no test may change."""
    folder = tmp_path_factory.mktemp("colours")
    for row in range(40):
        name, colour = [("red", (200 + row, row, 9)), ("blue", (9, row, 200 + row))][row % 2]
        (folder / "set" / name).mkdir(parents=True, exist_ok=True)
        (folder / "set" / name / f"{row}.png").write_bytes(samples.picture(colour, (20 + row, 30)))
    return samples.train_locally(
        {"data.path": folder / "set", "model.name": "small-cnn", "storage": folder}
    ).folder.local


@pytest.fixture
def page():
    """A tab of a real browser, which resolves no host name."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        pytest.skip("needs Chromium or Chrome on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        yield browser.new_page()
        browser.close()
