"""How well `familiarity` and `confidence` tell unknown inputs apart: python -m benchmarks.familiarity --data FOLDER

Banking77's test rows stand against TREC's test questions, and against those of a fifth of its classes that were left
out of training. Further arguments are keys of the job, such as model.name=cnn-rand.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import ical_ray
from benchmarks import text_sets
from benchmarks.timing import verdict

CUT = 0.05
TOLERANCE = 0.01  # by which `familiarity` may trail on the classes that are left out


def compare(name: str, run_dir: str, known: text_sets.Rows, unknown: text_sets.Rows, least_gain: float) -> None:
    decisions = ical_ray.load(run_dir).predict([text for text, _ in known + unknown])
    is_known = np.arange(len(decisions)) < len(known)
    confidence = np.array([decision["confidence"] for decision in decisions])
    familiarity = np.array([decision["familiarity"] for decision in decisions])
    of_confidence = roc_auc_score(is_known, confidence)
    of_familiarity = roc_auc_score(is_known, familiarity)
    is_cut = familiarity < CUT
    cut = f"{is_cut[~is_known].mean():.1%} | {is_cut[is_known].mean():.1%}"
    target = verdict(of_familiarity > of_confidence + least_gain)
    print(f"| {name} | {of_confidence:.4f} | {of_familiarity:.4f} | {cut} | {target} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds banking77/ and trec/")
    parser.add_argument("--draws", type=int, default=3, help="of the classes that are left out")
    parser.add_argument("keys", nargs="*")
    arguments = parser.parse_args()
    train, test = text_sets.banking77(arguments.data)
    _, questions = text_sets.built_in(arguments.data, "trec")
    classes = sorted({label for _, label in train})

    print(f"| Unknown inputs | AUROC of confidence | Of familiarity | Unknown below {CUT} | Known below it | Target |")
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:

        def trained_on(train: text_sets.Rows, test: text_sets.Rows) -> str:
            job = text_sets.write(Path(scratch), "banking77", train, test) | {"storage": scratch}
            return ical_ray.train(job, arguments.keys)["run_dir"]

        compare("TREC's questions", trained_on(train, test), test, questions, least_gain=0)
        for seed in range(arguments.draws):
            left_out = set(np.random.default_rng(seed).choice(classes, len(classes) // 5, replace=False))
            known = [row for row in test if row[1] not in left_out]
            unknown = [row for row in test if row[1] in left_out]
            run_dir = trained_on([row for row in train if row[1] not in left_out], known)
            compare(f"{len(left_out)} classes, draw {seed}", run_dir, known, unknown, least_gain=-TOLERANCE)


if __name__ == "__main__":
    main()
