"""`predict` on Ray Data."""

import numpy as np

import ical_ray
from tests.support.samples import write_tickets


def test_ray_data_gives_the_same_rows_in_order(cluster, finished_run, tmp_path, monkeypatch, caplog):
    source = write_tickets(tmp_path / "many.csv", 3000)
    keys = {"abstain.precision": 0.8}
    expected = ical_ray.predict(finished_run, source, keys | {"scaling.backend": "local"}, top_k=2)
    monkeypatch.setattr("ical_ray.backends.ray.predict.BLOCKS_FOR_EACH_WORKER", 2)  # so that there are two windows
    with caplog.at_level("INFO", "ical_ray"):
        found = ical_ray.predict(finished_run, source, keys, top_k=2)
    assert "Backend: ray" in caplog.text
    rounded = ["confidence", "familiarity", "top_confidences"]
    assert found.drop_columns(rounded) == expected.drop_columns(rounded)
    assert set(found["accepted"].to_pylist()) == {True, False}
    for column in "confidence", "familiarity":
        np.testing.assert_allclose(found[column], expected[column], atol=1e-5)
