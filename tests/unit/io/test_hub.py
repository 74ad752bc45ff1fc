import http.server
import threading

import pytest
from huggingface_hub import constants

from ical_ray.pipelines.text_encoder.files import EncoderFiles

CONFIG = b'{"model_type": "bert"}'
COMMIT = {"X-Repo-Commit": "a" * 40}
ANSWERS = {
    "config.json": (200, COMMIT | {"ETag": '"1"', "Content-Length": len(CONFIG)}),
    "absent-from-the-hub.json": (404, COMMIT | {"X-Error-Code": "EntryNotFound"}),
    "absent-from-a-mirror.json": (404, {}),
    "refused.json": (403, {}),
}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        status, headers = ANSWERS.get(self.path.rpartition("/")[2], (404, {}))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONFIG)


@pytest.fixture
def files(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield EncoderFiles("some/encoder")
        server.shutdown()


def test_a_file_is_downloaded(files):
    assert files.json("config.json") == {"model_type": "bert"}


@pytest.mark.parametrize("name", ["absent-from-the-hub.json", "absent-from-a-mirror.json"])
def test_a_file_that_is_not_found_does_not_exist(files, name):
    assert files.path(name) is None
    assert not files.unanswered


def test_a_file_that_is_refused_is_not_taken_for_absent(files):
    with pytest.raises(OSError, match="trying to locate the file"):
        files.path("refused.json")
