"""Whether `abstain.precision` holds on real data: python -m benchmarks.abstention --data FOLDER

Each draw trains the default model on a few rows of a set's training file, and judges its thresholds on other rows of
that file. The validation rows also choose the epoch, the mixture and the calibration, as in any run.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import ical_ray
from benchmarks import text_sets
from ical_ray.runs.abstention import abstention_on_test_rows
from ical_ray.runs.folder import Run
from ical_ray.runs.records import Abstention

PRECISIONS = (0.8, 0.85, 0.9, 0.95)
JUDGED_ROWS = 2000
# The set, its training rows, and its validation rows or 0 for five folds.
SETTINGS = [("trec", 400, 0), ("trec", 400, 300), ("banking77", 770, 0), ("joined trec", 600, 300)]


def labels_of(row: tuple[str, str]) -> set[str]:
    return set(row[1].split(text_sets.SEPARATOR))


def one_draw(rows: text_sets.Rows, trained: int, validated: int, seed: int, storage: Path) -> list[Abstention]:
    """Return what each precision comes to on the judged rows."""
    shuffled = [rows[row] for row in np.random.default_rng(seed).permutation(len(rows))]
    known = set().union(*map(labels_of, shuffled[:trained]))
    judged = [row for row in shuffled[trained + validated :] if labels_of(row) <= known][:JUDGED_ROWS]
    keys = text_sets.write(storage, "draw", shuffled[:trained], judged)
    if validated:
        paths = text_sets.write(storage, "held-out", shuffled[trained : trained + validated], [])
        keys["data.val_path"] = paths["data.path"]
    if any(text_sets.SEPARATOR in label for _, label in judged):
        keys["data.label_separator"] = text_sets.SEPARATOR
    result = ical_ray.train(keys, {"storage": storage, "train.folds": 1 if validated else 5})
    run = Run.open_finished(result["run_dir"])
    return [abstention_on_test_rows(run, precision) for precision in PRECISIONS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds banking77/ and trec/")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--storage", type=Path, help="keeps the features from one call to the next")
    arguments = parser.parse_args()
    trec, _ = text_sets.built_in(arguments.data, "trec")
    sets = {"trec": trec, "joined trec": text_sets.joined(trec), "banking77": text_sets.banking77(arguments.data)[0]}

    print("| Set | Rows | Asked | Draws with a threshold | That fall short | Accepted | Reached | Least reached |")
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        storage = arguments.storage or Path(scratch)
        for name, trained, validated in SETTINGS:
            draws = [one_draw(sets[name], trained, validated, seed, storage) for seed in range(arguments.draws)]
            rows = f"{trained} and {validated} held out" if validated else f"{trained} in folds"
            for precision, outcomes in zip(PRECISIONS, zip(*draws, strict=True), strict=True):
                found = [outcome for outcome in outcomes if outcome["accepted_precision"] is not None]
                if not found:
                    continue
                reached = np.array([outcome["accepted_precision"] for outcome in found])
                share = np.mean([outcome["accepted_share"] for outcome in found])
                counts = f"{len(found)} | {np.sum(reached < precision)}"
                figures = f"{share:.0%} | {reached.mean():.1%} | {reached.min():.1%}"
                print(f"| {name} | {rows} | {precision:.0%} | {counts} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
