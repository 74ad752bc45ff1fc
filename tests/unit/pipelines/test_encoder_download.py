"""An encoder from a hub that fails now and then is the published model, or an error."""

import hashlib
import http.server
import json
import shutil
import threading

import pytest
from huggingface_hub import constants

from ical_ray.pipelines.text_encoder.download import fetch

REPOSITORY = "some/encoder"
COMMIT = {"X-Repo-Commit": "a" * 40}
NOT_FOUND_BY_THE_HUB = (404, COMMIT | {"X-Error-Code": "EntryNotFound"})
NOT_FOUND_BY_A_MIRROR = (404, {})
SERVER_ERROR = (501, {})  # one that the client does not retry
SENTENCE_FILES = {
    "modules.json": [{"type": "Transformer", "path": ""}, {"type": "Pooling", "path": "1_Pooling"}],
    "1_Pooling/config.json": {"pooling_mode": "cls"},
    "sentence_bert_config.json": {"max_seq_length": 12},
}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.partition("/resolve/")[2].partition("/")[2]
        file = self.server.folder / name
        content = b""
        if name in self.server.failures:
            status, headers = self.server.failures[name]
        elif self.path == f"/api/models/{REPOSITORY}":
            content = json.dumps({"id": REPOSITORY, "sha": COMMIT["X-Repo-Commit"]}).encode()
            status, headers = 200, {}
        elif file.is_file():
            content = file.read_bytes()
            status, headers = 200, COMMIT | {"ETag": hashlib.sha256(content).hexdigest()}
        else:
            status, headers = NOT_FOUND_BY_THE_HUB if self.path.startswith("/api") else self.server.not_found
        self.send_response(status)
        for header, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(header, value)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub(encoder, tmp_path, monkeypatch):
    """A mirror with one sentence-transformers model, and an empty cache."""
    folder = shutil.copytree(encoder, tmp_path / "published")
    tokenizer_config = json.loads((folder / "tokenizer_config.json").read_text()) | {"model_max_length": 20}
    for name, content in (SENTENCE_FILES | {"tokenizer_config.json": tokenizer_config}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.not_found, server.failures = folder, NOT_FOUND_BY_A_MIRROR, {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # a client that keeps its first endpoint
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server
        server.shutdown()


def fetch_offline():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        return fetch(REPOSITORY)


def settings(pretrained):
    return pretrained.poolings, pretrained.own_length, pretrained.max_tokens


@pytest.mark.parametrize("not_found", [NOT_FOUND_BY_THE_HUB, NOT_FOUND_BY_A_MIRROR], ids=["hub", "mirror"])
def test_a_plain_encoder_is_downloaded_and_then_loads_offline(hub, not_found):
    hub.not_found = not_found
    (hub.folder / "modules.json").unlink()
    assert settings(fetch(REPOSITORY)) == settings(fetch_offline()) == (["mean"], None, 20)


@pytest.mark.parametrize(
    ("name", "failure"),
    [
        ("tokenizer_config.json", SERVER_ERROR),
        ("modules.json", SERVER_ERROR),
        ("modules.json", (403, {})),
        ("modules.json", (302, {"Location": "/blobs/gone"})),
        ("1_Pooling/config.json", SERVER_ERROR),
        ("sentence_bert_config.json", SERVER_ERROR),
    ],
)
def test_a_file_that_fails_to_download_is_never_taken_for_absent(hub, name, failure):
    hub.failures[name] = failure
    with pytest.raises(OSError, match="error happened while trying to locate the file"):
        fetch(REPOSITORY)
    with pytest.raises(OSError, match=r"cannot find the requested files|the hub does not answer"):
        fetch_offline()
    hub.failures.clear()
    assert settings(fetch(REPOSITORY)) == settings(fetch_offline()) == (["cls"], 12, 20)


def test_a_run_with_another_pooling_does_not_hide_the_models_own(hub):
    fetch(REPOSITORY, own_modules=False)
    with pytest.raises(OSError, match=r"the cache lacks 1_Pooling/config\.json, and the hub does not answer"):
        fetch_offline()
