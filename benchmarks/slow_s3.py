"""moto's S3, which adds a delay to every request and counts them: python -m benchmarks.slow_s3 PORT SECONDS"""

import itertools
import logging
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import requests

from ical_ray.environment import forced_variables

BUCKET = "s3://bench"


@contextmanager
def slow_s3(delay_seconds: float) -> Iterator[Callable[[], int]]:
    """Serve `BUCKET` to this process and its children, and give a function that returns the requests so far."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    account = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_REGION": "us-east-1"}
    with subprocess.Popen([sys.executable, "-m", __name__, str(port), str(delay_seconds)]) as server:
        try:
            while server.poll() is None:
                with suppress(requests.ConnectionError):
                    requests.put(f"{address}/bench", timeout=60)
                    break
                time.sleep(0.1)
            with forced_variables(AWS_ENDPOINT_URL=address, **account):
                yield lambda: int(requests.get(f"{address}/count", timeout=60).text)
        finally:
            server.kill()


def serve(port: int, delay_seconds: float) -> None:
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    s3 = DomainDispatcherApplication(create_backend_app)
    counter = itertools.count()

    def application(request, start_response):
        number = next(counter)
        if request["PATH_INFO"] == "/count":
            start_response("200 OK", [])
            return [str(number).encode()]
        time.sleep(delay_seconds)
        return s3(request, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    make_server("127.0.0.1", port, application, threaded=True).serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]), float(sys.argv[2]))
