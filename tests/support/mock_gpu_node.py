"""Gives one node of a test's cluster a mock GPU. It imports little, since every worker of every node runs it."""

import os

VARIABLE = "ICAL_TEST_MOCK_GPU"  # holds the most rows that the card takes at once
RUNTIME_ENV = {"worker_process_setup_hook": "tests.support.mock_gpu_node.set_up"}


def set_up():
    if VARIABLE in os.environ:
        from tests.support import mock_gpu

        mock_gpu.install()
        mock_gpu.card.most_rows = int(os.environ[VARIABLE])
        mock_gpu.card.takes_only_decoded = True
