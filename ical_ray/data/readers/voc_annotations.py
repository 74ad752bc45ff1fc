"""One image's annotation in PASCAL VOC's XML, as the challenge and labelling tools write it."""

from xml.etree import ElementTree

from ical_ray.data.dataset import PRESENT, UNSURE
from ical_ray.errors import JobError
from ical_ray.io.paths import Location

_DIFFICULT = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def read_annotation(path: Location) -> tuple[str, dict[str, int]]:
    """Return the image's file name, if it is given, and its classes. One with only difficult objects is `UNSURE`."""
    try:
        root = ElementTree.fromstring(path.read())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise JobError(f"{path} is not well-formed XML in UTF-8: {error}. Mend it, or remove it.") from None
    tag_without_namespace = root.tag.rpartition("}")[2]
    if tag_without_namespace != "annotation":
        raise JobError(f"{path} is not a VOC annotation: it holds <{root.tag[:40]}>, not <annotation>.")

    labels: dict[str, int] = {}
    # Children only: a person's head, hands and feet are <part>s further down, with names of their own.
    for number, item in enumerate(root.iterfind("{*}object"), 1):
        name = _child_text(item, "name")
        difficult = _child_text(item, "difficult").lower()
        if not name:
            raise JobError(f"{path}: object {number} has no <name>. Name it, or remove it.")
        if difficult not in _DIFFICULT:
            raise JobError(f"{path}: <difficult> of object {number} is {difficult[:40]!r}. Expected 0 or 1.")
        if _DIFFICULT[difficult]:
            labels.setdefault(name, UNSURE)
        else:
            labels[name] = PRESENT
    return _child_text(root, "filename"), labels


def _child_text(parent: ElementTree.Element, tag: str) -> str:
    return parent.findtext("{*}" + tag, "").strip()
