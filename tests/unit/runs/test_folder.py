import numpy as np
import pyarrow.parquet as pq

from ical_ray.io.paths import locate
from ical_ray.runs import prediction_file
from ical_ray.runs.folder import PREDICTIONS, Run


def test_many_predictions_are_read_as_they_were_written(tmp_path):
    rng, run, rows = np.random.default_rng(0), Run(locate(tmp_path)), np.arange(3000)
    logits, boxes = rng.random((3000, 300), np.float32), rng.random((3000, 300, 4), np.float32)
    labels = rng.integers(-1, 2, logits.shape, np.int8)
    splits = np.where(rows < 1000, "val", "test")
    run.write(PREDICTIONS, prediction_file.serialise(splits, rows, rows, rows, labels, logits, boxes))
    assert pq.ParquetFile(tmp_path / "predictions.parquet").num_row_groups == 4
    for split, own in {"val": rows[:1000], "test": rows[1000:]}.items():
        read = (*run.predictions(split), run.boxes(split), run.rows(split))
        for found, written in zip(read, (logits, labels, boxes, rows), strict=True):
            np.testing.assert_array_equal(found, written[own], strict=True)
