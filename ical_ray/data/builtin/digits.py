"""The 1,797 handwritten digits that come with scikit-learn."""

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.data.image.images import encode
from ical_ray.errors import JobError


def read_digits(name: str, folder: str | None) -> Dataset:
    from sklearn.datasets import load_digits  # slow to import, and no other reader needs it

    if folder:
        raise JobError(f"data.name={name} comes with scikit-learn and takes no data.path. Leave one of the two out.")
    digits = load_digits()
    pixels = np.rint(digits.images * 255 / 16).astype(np.uint8)  # they come as 0 to 16
    images = [encode(image) for image in pixels]
    labels = [str(digit) for digit in digits.target]
    return Dataset.of("image", {"train": (images, labels)}, image_shape=(8, 8, 1), repeats_may_cross_splits=True)
