"""The generators of boxes, on real photographs."""

from xml.etree import ElementTree

import numpy as np
import pytest

from ical_ray.data.image.images import decode_whole
from ical_ray.pipelines.hcp.proposals.model_files import model_files
from ical_ray.pipelines.hcp.proposals.proposer import Proposer, extent
from ical_ray.pipelines.hcp.proposals.selection import overlaps
from tests.support.samples import completed_job


@pytest.mark.parametrize("generator", ["edgeboxes", "bing"])
def test_the_top_500_recall_most_objects(voc, real_data, generator):
    keys = {"hypotheses.generator": generator, "hypotheses.model_dir": str(real_data / "proposals/bing")}
    propose = Proposer(generator, 500, model_files(completed_job(keys, "image", "multi-label").hypotheses))
    found = []
    for path in sorted(voc.glob("*/*/Annotations/*.xml"))[::6]:
        image, _ = decode_whole(path.parents[1] / f"JPEGImages/{path.stem}.jpg", 500)
        boxes = ElementTree.parse(path).iterfind("object[difficult='0']/bndbox")
        objects = np.array([[float(box.findtext(side)) for side in ("xmin", "ymin", "xmax", "ymax")] for box in boxes])
        found += list(overlaps(objects - [1, 1, 0, 0], propose(image)[1:] * extent(image)).max(axis=1) >= 0.5)
    assert len(found) > 200
    assert np.mean(found) >= 0.8
