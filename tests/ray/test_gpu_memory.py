"""Running out of GPU memory on Ray Train."""

import pytest

import ical_ray
from tests.support.gate import CODE
from tests.support.samples import prepare_locally


def test_one_rank_that_runs_out_of_memory_ends_the_run_without_a_restart(cluster, tickets, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(CODE)
    journal = tmp_path / "journal"
    prepare_locally(tickets | {"storage": tmp_path})
    loss = {"loss.name": "py:greedy:greedy", "loss.args.journal": str(journal)}
    with pytest.raises(ical_ray.TrainingError, match=r"batch size of 10 over 2 workers. Set train.batch_size=5 "):
        ical_ray.train(tickets, loss | {"storage": tmp_path, "scaling.workers": 2})
    assert journal.read_text() == "x"
