"""The 1,797 handwritten digits that come with scikit-learn."""

from importlib.metadata import distribution

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.data.image.images import encode
from ical_ray.errors import JobError

# What `load_digits` reads. Importing that would take a second. A row has 64 pixels from 0 to 16, and then the digit.
FILE = "sklearn/datasets/data/digits.csv.gz"


def read_digits(name: str, folder: str | None) -> Dataset:
    if folder:
        raise JobError(f"data.name={name} comes with scikit-learn and takes no data.path. Leave one of the two out.")
    rows = np.loadtxt(str(distribution("scikit-learn").locate_file(FILE)), delimiter=",", dtype=np.int64)
    pixels = np.rint(rows[:, :-1] * 255 / 16).astype(np.uint8).reshape(-1, 8, 8)
    images = [encode(image) for image in pixels]
    labels = [str(digit) for digit in rows[:, -1]]
    return Dataset.of("image", {"train": (images, labels)}, image_shape=(8, 8, 1), repeats_may_cross_splits=True)
