"""Counts the image files of several pages or frames, of which only the first is read."""

import io
import logging
from contextlib import suppress

from PIL import Image

from ical_ray.data.image import tiff
from ical_ray.errors import some

MAX_NAMED_FILES = 3  # in the warning
# GIF, PNG and WebP. A JPEG file's further pictures are previews and depth maps.
MAY_BE_ANIMATED = (b"GIF8", b"\x89PNG", b"RIFF")
log = logging.getLogger(__name__)


class FurtherPages:
    """Collects the places of such files for one warning."""

    def __init__(self) -> None:
        self.count = 0
        self.places: list[str] = []

    def add(self, place: str) -> None:
        self.count += 1
        if len(self.places) < MAX_NAMED_FILES:
            self.places.append(place)

    def warn(self) -> None:
        """Log one warning for all the files that were added, if any were."""
        if self.count:
            log.warning(
                "%s further pages or frames, and only the first is read: %s. "
                "To use the others, save each as a file of its own",
                "1 image has" if self.count == 1 else f"{self.count:,} images have",
                some(self.places, "; ", self.count),
            )


def has_further_pages(content: bytes) -> bool:
    """Return whether an image file has more than one page or frame."""
    with suppress(Exception):  # damage behind a sound first page
        tags = tiff.tags_of(content)
        if tags is not None:
            return tiff.has_further_pages(content, tags)
        if content.startswith(MAY_BE_ANIMATED):
            with Image.open(io.BytesIO(content)) as image:
                return getattr(image, "is_animated", False)
    return False
