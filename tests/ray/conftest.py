import pytest

from tests.support.buckets import emulator_settings
from tests.support.commands import marking
from tests.support.gate import gate_in


@pytest.fixture(scope="package")
def cluster():
    """The address of the Ray cluster that this folder's tests share. This process is connected to it.

    The connection ends with the folder, since it would make Ray the backend of every later test.
    """
    import ray

    with emulator_settings():
        yield ray.init(address="local", num_cpus=2, num_gpus=0, include_dashboard=False).address_info["gcs_address"]
        ray.shutdown()


@pytest.fixture
def embedded():
    """The variables of a command that starts a Ray of its own. What it leaves is killed after the test."""
    with marking() as variables:
        yield variables


@pytest.fixture
def joined(cluster):
    """The variables of a command that joins the shared cluster."""
    with marking() as variables:
        yield variables | {"RAY_ADDRESS": cluster}


@pytest.fixture
def gate(tmp_path):
    with gate_in(tmp_path / "gate") as gate:
        yield gate
