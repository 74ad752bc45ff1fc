"""Small made-up data, and runs made from it without Ray."""

import csv
import random
from xml.sax.saxutils import escape

from PIL import Image, ImageDraw

# The class names are ones that MLflow, a terminal or a spreadsheet might take for something else.
TOPICS = {
    "billing [red]?": ["invoice", "refund", "charge", "payment"],
    "007": ["password", "login", "locked", "account"],
    "../配送@home": ["parcel", "courier", "delivery", "tracking"],
}
FILLER = ["my", "the", "is", "please", "help", "with", "again", "today", "why", "not"]


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def write_tickets(path, rows):
    rng = random.Random(rows)
    table = [("text", "label")]
    for row in range(rows):
        label = list(TOPICS)[row % len(TOPICS)]
        words = rng.choices(TOPICS[label], k=3) + rng.choices(FILLER, k=rng.randrange(8)) + [f"ref{rows}x{row}"]
        rng.shuffle(words)
        table.append((" ".join(words), label))
    return write_csv(path, table)


COLOURS = {"<b>red</b>": (220, 30, 30), "=green": (30, 200, 30), "青 007": (30, 30, 220)}
# HCP on a network that is small enough to learn those colours from nothing in seconds.
TINY_HCP = {
    "model.name": "resnet-20",
    "model.args.depth": 8,
    "hypotheses.generator": "uniform",
    "hypotheses.count": 20,
    "train.epochs": 2,
    "train.learning_rate": 0.01,
    "train.precision": "float32",
}


def annotation(*objects):
    """Each object is a name, or the XML inside <object>."""
    inner = (item if item.startswith("<name") else f"<name>{escape(item)}</name>" for item in objects)
    body = "".join(f"<object>{own}</object>" for own in inner)
    return f"<annotation><filename></filename>{body}</annotation>"


def write_scenes(folder, rows, seed=0):
    """A VOC-style folder of grey images, each with none to two coloured squares."""
    rng = random.Random(seed)
    for part in "Annotations", "JPEGImages":
        (folder / part).mkdir(parents=True)
    for row in range(rows):
        image = Image.new("RGB", (rng.randrange(80, 100), rng.randrange(64, 80)), (rng.randrange(100, 160),) * 3)
        names = rng.sample(list(COLOURS), min(row % 8, 1 + row % 2))
        for left, name in zip(rng.sample([4, 44], 2), names, strict=False):
            top = rng.randrange(30)
            ImageDraw.Draw(image).rectangle((left, top, left + 30, top + 30), COLOURS[name])
        image.save(folder / f"JPEGImages/{row:03}.png")
        (folder / f"Annotations/{row:03}.xml").write_text(annotation(*names), encoding="utf-8")
    return folder


def begin_locally(keys):
    """The arguments of `execute`, but for the group."""
    from benchmarks.local import prepare_locally
    from ical_ray.runs.folder import Run
    from ical_ray.runs.storage import Folder

    plan, examples = prepare_locally(keys)
    run = Run(Folder(plan.job.storage) / plan.job.name)
    run.begin(plan.job, plan.describe_data() | {"vector_coverage": examples.vector_coverage})
    return plan.job, examples, run


def train_locally(keys):
    from ical_ray.runs.execute import execute
    from ical_ray.training.group import Group

    job, examples, run = begin_locally(keys)
    execute(job, examples, run, Group())
    return run
