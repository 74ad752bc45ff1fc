"""The estimator. It turns `X` and `y` into a table, trains on that, and keeps the model in memory."""

import logging
import secrets
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ical_ray.calls import calling
from ical_ray.config.defaults import data_section
from ical_ray.config.given import given_keys, keys_for
from ical_ray.config.keys import FIELDS, Keys, flatten, one_job, without_none
from ical_ray.data.readers.unlabelled import Unlabelled
from ical_ray.errors import JobError
from ical_ray.estimator.inputs import frame_of
from ical_ray.estimator.targets import LABEL_KEYS, Targets
from ical_ray.io.paths import locate
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.workflows.temporary_run import temporary_run
from ical_ray.workflows.train import train

_KEYS_OF_X_AND_Y = ("data.name", "data.path", "data.val_path", "data.test_path", *LABEL_KEYS)


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier of texts or images.

    Args:
        keys: a job's keys, nested or dotted, but for those that name data or labels. With a `name`, each fit is kept
            as a run whose name starts so. Without one, a fit leaves only the cache.

    Attributes:
        classes_: the sorted labels of `y`, or for an indicator matrix its columns' numbers.
        run_dir_: the folder of the run that was kept, or None.
    """

    def __init__(self, keys: Mapping[str, Any] | None = None) -> None:
        self.keys = keys

    def set_params(self, **params: Any) -> Self:
        """Set `keys` as a whole, or single ones by their dotted names, as a grid of `train.epochs` does."""
        single_keys = {name: value for name, value in params.items() if "." in name or name in FIELDS}
        super().set_params(**{name: value for name, value in params.items() if name not in single_keys})
        if single_keys:
            self.keys = flatten(self.keys or {}) | single_keys
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Train a new model.

        Args:
            X: texts, images or a table with a column of them.
            y: a label for each row, or a matrix of 0 and 1 with a column for each class.
        """
        given = self._given_keys()
        frame, input_keys = frame_of(X, given)
        targets = Targets.of(y, frame.rows.column_names)
        rows, label_keys = targets.added_to(frame.rows)
        # Which rows are for training is the caller's choice, so a column named `split` decides nothing unasked.
        keys = {"data.split_column": "none"} | given | input_keys | label_keys

        with calling("train", logging.WARNING) as call:  # a search makes many fits, whose notices would be alike
            keys["data.path"] = call.frames.add(replace(frame, rows=rows))
            if "name" in keys:
                name = f"{keys['name']}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
                result = train(keys, {"name": name}, call.progress.show)
                self._take_model(Run.open_finished(result["run_dir"]))
                self.run_dir_: str | None = result["run_dir"]
            else:
                with temporary_run(keys, call.progress.show) as run:
                    self._take_model(run)
                self.run_dir_ = None
        self.classes_ = targets.classes
        self._names = targets.names
        self._is_multi_label = targets.is_multi_label
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each row, or the indicator matrix that the model's thresholds give."""
        check_is_fitted(self)
        if not self._is_multi_label:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        decisions = [decision for inputs in self._inputs_in(X) for decision in self._predictor.predict(inputs)]
        flags = [[name in decision["prediction"] for name in self._names] for decision in decisions]
        return np.array(flags, dtype=np.int64).reshape(-1, len(self._names))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (N, K) calibrated probabilities in the order of `classes_`. A class that no row taught has 0."""
        check_is_fitted(self)
        known = self._predictor.classes
        blocks = [self._predictor.probabilities(inputs) for inputs in self._inputs_in(X)]
        of_known = np.concatenate([np.empty((0, len(known))), *blocks])
        columns = {name: column for column, name in enumerate(self._names)}
        probabilities = np.zeros((len(of_known), len(columns)))
        probabilities[:, [columns[name] for name in known]] = of_known
        return probabilities

    def _given_keys(self) -> Keys:
        if not isinstance(self.keys, Mapping | None):
            raise JobError('keys is a mapping of a job\'s keys, as in Classifier({"train.epochs": 5}).')
        for key in without_none(flatten(self.keys or {})):
            if key.startswith(_KEYS_OF_X_AND_Y):
                raise JobError(f"{key} has no effect on a Classifier, whose rows are X and whose labels are y.")
            if key == "tracking.register":
                raise JobError(
                    "tracking.register would register each fit, also those on a fold. Give the Classifier a name, and "
                    "register the fit that you choose by repeating its run (run_dir_) with that key."
                )
        return without_none(one_job(keys_for("train", given_keys(self.keys))))

    def _take_model(self, run: Run) -> None:
        self._predictor = Predictor(run, trust_code=True)  # the caller's own keys named the code
        self._model_files = run.model_files()
        self._trained_on = run.keys()

    def _inputs_in(self, X: Any) -> Iterator[list[Any]]:
        """Yield the inputs in blocks, read as `ical predict` reads a table."""
        frame, _ = frame_of(X, self._trained_on)
        reading = data_section({"data.image_root": self._trained_on.get("data.image_root")})
        table = Unlabelled(frame, self._predictor.modality, reading, data_section(self._trained_on))
        return (block.inputs for block in table.blocks())

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model's files, so that it needs no run folder, and no pickled network."""
        return {name: value for name, value in super().__getstate__().items() if name != "_predictor"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model_files" in state:
            with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
                locate(scratch).write_all(self._model_files)
                self._predictor = Predictor(Run(locate(scratch)), trust_code=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        return tags
