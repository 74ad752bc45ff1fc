import sys

import pytest


@pytest.fixture(autouse=True)
def disconnected():
    """A connection to Ray would become the backend of these tests' calls, and a second cluster would break it."""
    ray = sys.modules.get("ray")
    assert not (ray and ray.is_initialized()), "an earlier test has left this process connected to Ray"
