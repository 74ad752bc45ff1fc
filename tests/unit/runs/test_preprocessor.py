import gc
import weakref
from dataclasses import replace

import numpy as np

from ical_ray.backends.local import LocalBackend
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job


def test_splits_share_the_rows_and_the_word_vectors_and_nothing_outlives_them(tickets, tmp_path):
    (vectors := tmp_path / "vectors.txt").write_text("invoice 1 2\nparcel 3 4\nlogin 5 6\n")
    keys = {"data.path": tickets["data.path"], "model.name": "cnn-static", "model.vectors": vectors, "train.folds": 2}
    resolved = resolve_job(given_keys(keys))
    preprocessor = Preprocessor(locate(tmp_path))
    whole = preprocessor.train_data(resolved, LocalBackend())
    of_a_fold = preprocessor.train_data(replace(resolved, split=resolved.folds[0], folds=()), LocalBackend())

    assert of_a_fold.arrays["inputs"] is whole.arrays["inputs"]
    assert of_a_fold.vectors is whole.vectors is whole.fold(0).vectors
    assert whole.folds[0].vectors is None
    np.testing.assert_array_equal(whole.fold(0).vector_rows, of_a_fold.vector_rows)

    held = [weakref.ref(whole.arrays["inputs"]), weakref.ref(whole.vectors)]
    del whole, of_a_fold
    gc.collect()
    assert [reference() for reference in held] == [None, None]
    assert preprocessor.pending_steps(resolved) == []
