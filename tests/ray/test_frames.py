"""Frames on Ray: streamed to its tasks, and compared and searched from a notebook."""

import nbformat
import pandas as pd

import ical_ray
from tests.support.kernel import execute, printed, shown


def test_a_streamed_frame_reaches_rays_tasks(cluster, tickets, tmp_path):
    frames = {key: pd.read_csv(tickets[key], dtype=str) for key in ("data.path", "data.val_path", "data.test_path")}
    result = ical_ray.train(tickets, frames | {"storage": tmp_path, "scaling.stream_above_mb": 0.001})
    assert result["backend"] == "ray"
    assert result["metrics"]["test_accuracy"] > 0.6


def test_a_notebook_shows_a_comparison_and_a_search(cluster, tickets, tmp_path):
    job = tickets | {"storage": str(tmp_path), "train.epochs": 2}
    sources = {
        "job": f"""
import pandas as pd, ray, ical_ray
ray.init(address={cluster!r})
job = {job!r}
job["data.path"] = pd.read_csv(job["data.path"], dtype=str)""",
        "compare": 'ical_ray.compare(job, {"compare.losses": ["softmax", "ical"], "compare.seeds": 1})',
        "tune": 'ical_ray.tune({"job": job, "space": {"loss.lambda": {"grid": [0, 0.1]}}})',
        "after": "print('after')",
    }
    cells = execute(nbformat.v4.new_notebook(), sources)
    for verb, opening, heading in ("compare", "Comparison", "Verdict"), ("tune", "Search", "Test accuracy"):
        assert opening in printed(cells[verb])
        assert "100%" in shown(cells[verb], "display_data")
        assert heading in shown(cells[verb], "execute_result")
    assert "after\n" in printed(cells["after"])
