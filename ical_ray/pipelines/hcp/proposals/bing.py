"""BING (Cheng et al. 2014), from OpenCV."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ical_ray.io.downloads import fetch

ADDRESS = (
    "https://raw.githubusercontent.com/opencv/opencv_contrib/4.6.0/modules/saliency/samples/ObjectnessTrainedModel"
)
CHECKSUMS = {
    "ObjNessB2W8HSV.idx.yml.gz": "371eca212f3453bea69dd725339d83a733290d081ff1e0a3b127bd41bec40173",
    "ObjNessB2W8HSV.wS1.yml.gz": "e9c2856a4569400871eac10c4b8f8646221cbcf003e993c3b3f6464ed7f8c5a8",
    "ObjNessB2W8HSV.wS2.yml.gz": "504b1549771a471c01157a620580855399d13da502e2a847dd31308f03913f82",
    "ObjNessB2W8I.idx.yml.gz": "20619776b70b102b28dffc8f8a428701199f08382357444939f15bad8a8e188b",
    "ObjNessB2W8I.wS1.yml.gz": "dfa805f962a921c62278ff214bdf67fa97d41d6c0b87b1243481c8f69b32b57f",
    "ObjNessB2W8I.wS2.yml.gz": "a235c9c487cf3cfcb0434ab2ee5a747c8656ae2c60ea6a7fc47b089e7e93cf11",
    "ObjNessB2W8MAXBGR.idx.yml.gz": "c7951b18070a58a34416bb0849735d8bf51562be921b45f343a4e6f9f4250974",
    "ObjNessB2W8MAXBGR.wS1.yml.gz": "a71b5c719cd32ef8169f790c47153720e3008bdfb2c7405f97b84ab19e48f7d3",
    "ObjNessB2W8MAXBGR.wS2.yml.gz": "3974d58a5be3df7ae65158be488ca7f87393eaaa045cf4724566d92d1ff30920",
}
_ONE_AT_A_TIME = threading.Lock()  # OpenCV's BING works in a static buffer


def download() -> Path:
    """Fetch the model's files unless they are cached, and return their folder."""
    remedy = "Fetch BING's nine files yourself and set hypotheses.model_dir, or use hypotheses.generator=edgeboxes."
    paths = [fetch(f"{ADDRESS}/{name}", sha256, f"bing/{name}", remedy) for name, sha256 in CHECKSUMS.items()]
    return paths[0].parent


def bing(image: np.ndarray, count: int, model_dir: Path) -> np.ndarray:
    import cv2

    detector = cv2.saliency.ObjectnessBING.create()
    detector.setTrainingPath(str(model_dir))
    # It writes its boxes below this path at every call, in folders that nobody may open. Below a file, it cannot.
    detector.setBBResDir(str(model_dir / next(iter(CHECKSUMS))))
    with _ONE_AT_A_TIME, _without_native_stdout():
        _, found = detector.computeSaliency(np.ascontiguousarray(image[..., ::-1]))
    if found is None:
        return np.empty((0, 4))
    # The values are ranks within three lists, one for each colour space: lower is better.
    ranks = np.ravel(detector.getobjectnessValues())
    boxes = found.reshape(-1, 4)[np.argsort(ranks, kind="stable")]
    _, first_copies = np.unique(boxes, axis=0, return_index=True)
    best = np.sort(first_copies)[:count]
    return boxes[best] - [1, 1, 0, 0]  # it counts pixels from 1, and includes both ends


@contextmanager
def _without_native_stdout() -> Iterator[None]:
    """Silence what C code prints. BING prints its timings, which would land in the CSV of `ical predict`."""
    flush = ctypes.CDLL(None).fflush
    saved = os.dup(1)
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        flush(None)
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            flush(None)
            os.dup2(saved, 1)
            os.close(saved)
