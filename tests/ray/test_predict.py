"""`predict` on Ray Data."""

import numpy as np

import ical_ray
from tests.support.samples import write_tickets


def test_ray_data_gives_the_same_rows_in_order(cluster, finished_run, tmp_path, monkeypatch, caplog):
    source = write_tickets(tmp_path / "many.csv", 3000)
    expected = ical_ray.predict(finished_run, source, {"scaling.backend": "local"}, top_k=2)
    monkeypatch.setattr("ical_ray.backends.ray.predict.BLOCKS_FOR_EACH_WORKER", 2)  # so that there are two windows
    with caplog.at_level("INFO", "ical_ray"):
        found = ical_ray.predict(finished_run, source, top_k=2)
    assert "Backend: ray" in caplog.text
    assert found.drop_columns(["confidence", "top_confidences"]) == expected.drop_columns(
        ["confidence", "top_confidences"]
    )
    np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=1e-5)
