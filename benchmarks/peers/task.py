"""What every script here starts and ends with: python -m benchmarks.peers.NAME TRAIN.csv TEST.csv"""

import csv
import json
import sys
from collections.abc import Sequence
from pathlib import Path

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Rows = tuple[list[str], list[str]]


def read_rows() -> tuple[Rows, Rows]:
    """Return the texts and the labels of the training file, and those of the test file."""
    return read_csv(Path(sys.argv[1])), read_csv(Path(sys.argv[2]))


def read_csv(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return [text for text, _ in rows], [label for _, label in rows]


def print_accuracy(predicted: Sequence[str], labels: Sequence[str]) -> None:
    correct = sum(str(answer) == label for answer, label in zip(predicted, labels, strict=True))
    print(json.dumps({"test_accuracy": correct / len(labels)}))
