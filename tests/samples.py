"""Small made-up data, and runs made from it without Ray."""

import csv
import random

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
