"""What a sample of the training images settles: the window of deep images, and DINOv2's input size."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ical_ray.config.job import Job
from ical_ray.config.keys import keys_of
from ical_ray.data.dataset import Dataset
from ical_ray.data.image import images
from ical_ray.data.image.decoding import DEFAULT_DECODING, FIRST_DECODING, Decoding, window_of
from ical_ray.data.splits import split_rows
from ical_ray.pipelines.images.spec import has_dinov2_defaults

SAMPLED_IMAGES = 256
# Grids of 8, 12 and 16 patches a side. timm's own 518 pixels have five times as many as the largest.
DINOV2_SIZES = (112, 168, 224)
ENLARGEMENT = 2  # at least, so that a patch of 14 pixels holds no large part of a small image


def choose_decoding(job: Job, dataset: Dataset) -> Decoding:
    """Return the job's rule for deep images, with the window of the training images."""
    if job.data.has_first_rules:
        return FIRST_DECODING
    if dataset.image_shape:  # a built-in set, of 8 bits
        return DEFAULT_DECODING
    ranges = [images.deep_range_of(content) for content in _training_sample(dataset)]
    return Decoding(window=window_of([found for found in ranges if found]))


def with_input_size(fields: dict[str, Any], job: Job, dataset: Dataset) -> dict[str, Any]:
    """Return the model's fields with the `size` that suits the images, if it is a DINOv2 and the job gives none."""
    if "size" in job.model.args or not has_dinov2_defaults(keys_of(job)):
        return fields
    longer_sides = [max(images.size_of(content)) for content in _training_sample(dataset)]
    wanted = ENLARGEMENT * np.median(longer_sides)
    size = next((size for size in DINOV2_SIZES if size >= wanted), DINOV2_SIZES[-1])
    return fields | {"args": fields["args"] | {"size": size}}


def _training_sample(dataset: Dataset) -> Iterator[bytes]:
    """Yield the files of evenly spaced training images.

    Those are the dataset's own split's, which no seed moves, so all of a study's runs share the preprocessed rows.
    """
    rows = np.sort(split_rows(dataset).train)
    for batch in dataset.batches(rows[:: math.ceil(len(rows) / SAMPLED_IMAGES)]):
        yield from batch
