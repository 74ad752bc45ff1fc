"""Follows docs/guide.md, block by block, on made-up tickets and with a small model."""

import json
import random
import re
import shlex
from pathlib import Path

import pandas as pd
import yaml

from tests.support.cli import ical
from tests.support.samples import write_csv

GUIDE = Path(__file__).parents[2] / "docs/guide.md"
SMALL_MODEL = {"model.name": "cnn-rand", "model.args.dim": 16, "train.epochs": 3, "train.batch_size": 32}
SMALL_MODEL |= {"train.optimizer": "adamw", "train.learning_rate": 0.02}
WORDS = {
    "card_arrival": ["courier", "post", "arrive"],
    "refund": ["money", "back", "return"],
    "pin": ["code", "blocked", "digits"],
    "fees": ["charge", "extra", "cost"],
}


def write_tickets(path, numbers, slips=()):
    """Half of one queue's tickets go by another name. Those in `slips` have another queue's label."""
    rng = random.Random(numbers[0])
    queues = list(WORDS)
    rows = []
    for number in numbers:
        queue = queues[number % 4]
        body = " ".join([*rng.choices(WORDS[queue], k=4), f"ref{number}"])
        if number in slips:
            queue = rng.choice([other for other in queues[1:] if other != queue])
        elif queue == "card_arrival" and rng.random() < 0.4:
            queue = "card_not_received"
        rows.append((f"T-{number:05}", pd.Timestamp("2026-01-01") + pd.Timedelta(hours=number), body, queue))
    write_csv(path, [("ticket", "created", "body", "queue"), *rows])


def follow(guide):
    """Return each command's JSON."""
    results = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```\n", guide, re.DOTALL):
        if language == "yaml":
            Path("tickets.yaml").write_text(yaml.safe_dump(yaml.safe_load(block) | SMALL_MODEL))
        elif language == "python":
            exec(block, {})
        else:
            for _, *arguments in map(shlex.split, block.splitlines()):
                done = ical(*arguments, "--json")
                assert done.exit_code == 0, done.stderr
                results.append(json.loads(done.stdout))
    return results


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slips = range(3, 1400, 23)
    write_tickets(tmp_path / "tickets.csv", range(1400), slips)
    write_tickets(tmp_path / "this_week.csv", range(1400, 1600))
    original = Path("tickets.csv").read_bytes()
    guide = GUIDE.read_text(encoding="utf-8")
    first, audit, second, with_threshold, _, verdict = follow(guide)

    assert first["metrics"]["test_macro_f1_interval"][1] < second["metrics"]["test_macro_f1"] == 1
    assert {suspect["id"] for suspect in audit["suspects"][: len(slips)]} == {f"T-{number:05}" for number in slips}
    assert audit["label_map_argument"] in guide
    assert Path("tickets.csv").read_bytes() == original

    assert with_threshold["metrics"] == second["metrics"]
    assert "97%" in Path(with_threshold["report"]).read_text(encoding="utf-8")
    routed = pd.read_csv("routed.csv")
    accepted = routed[routed["accepted"]]
    assert len(accepted) / 200 == verdict["abstention"]["accepted_share"] > 0.5
    assert (accepted["prediction"] == accepted["queue"].replace(audit["label_map"])).all()
    assert (verdict["against"]["rows"], verdict["against"]["verdict"]) == (200, "inconclusive")
