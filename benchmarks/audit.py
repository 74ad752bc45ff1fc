"""`ical audit` against cleanlab, and its cost against a `train`: python -m benchmarks.audit --data FOLDER

A twentieth of Banking77's training labels are swapped for others. Ours gets no key but the path. cleanlab gets the
out-of-fold probabilities of a logistic regression on the same encoder's embedding, with the C that fits them best, and
is credited with the best of its rankings.
"""

import argparse
import resource
import statistics
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize

from benchmarks import text_sets
from benchmarks.command import whole_command
from benchmarks.timing import machine, median_seconds, verdict
from ical_ray.backends.local import LocalBackend
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job

SWAPPED_SHARE = 0.05
FOUND_TARGET = 0.9
COST_TARGET = 2.0
COSTS = (10, 30)  # of the logistic regression
RANKINGS = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")


def with_swapped_labels(rows: text_sets.Rows, seed: int) -> tuple[text_sets.Rows, np.ndarray]:
    """Return the rows with some labels replaced by any other, and which those are."""
    generator = np.random.default_rng(seed)
    classes = sorted({label for _, label in rows})
    swapped = generator.choice(len(rows), round(SWAPPED_SHARE * len(rows)), replace=False)
    noisy = list(rows)
    for row in swapped:
        text, label = rows[row]
        noisy[row] = text, str(generator.choice([other for other in classes if other != label]))
    return noisy, swapped


def cleanlab_rankings(settings: list[str]) -> dict[str, np.ndarray]:
    """Return the rows by each of cleanlab's rankings, likeliest first."""
    resolved = resolve_job(given_keys(None, settings))
    data = Preprocessor(locate(resolved.job.storage)).train_data(resolved, LocalBackend())
    embeddings = normalize(data.arrays["inputs"][:, -data.config.probe_width :])
    labels = data.labels
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    models = (LogisticRegression(C=cost, max_iter=300) for cost in COSTS)
    by_cost = [cross_val_predict(model, embeddings, labels, cv=folds, method="predict_proba") for model in models]
    probabilities = min(by_cost, key=lambda candidate: log_loss(labels, candidate))
    rankings = {name: np.argsort(get_label_quality_scores(labels, probabilities, method=name)) for name in RANKINGS}
    issues = find_label_issues(labels, probabilities, return_indices_ranked_by="self_confidence", n_jobs=1)
    return rankings | {"find_label_issues": issues}


def cpu_seconds_of_commands() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds banking77/")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the CSV file, the features and the runs")
    parser.add_argument("--seed", type=int, default=0, help="of the swaps")
    parser.add_argument("--rounds", type=int, default=3, help="of timing, after one that fills the cache")
    arguments = parser.parse_args()
    train, test = text_sets.banking77(arguments.data)
    noisy, swapped = with_swapped_labels(train, arguments.seed)
    results: dict[str, Any] = {}
    cpu_seconds = defaultdict[str, list[float]](list)
    print(f"{machine()}\n", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        path = text_sets.write(folder, "swapped", noisy, test)["data.path"]
        settings = [f"data.path={path}", f"storage={folder / 'runs'}"]

        def run(verb: str) -> None:
            before = cpu_seconds_of_commands()
            results[verb], _ = whole_command(*settings, verb=verb)
            cpu_seconds[verb].append(cpu_seconds_of_commands() - before)

        seconds = median_seconds({verb: partial(run, verb) for verb in ("train", "audit")}, arguments.rounds)
        rivals = cleanlab_rankings(settings)

    suspects = np.array([suspect["row"] for suspect in results["audit"]["suspects"]], dtype=int)
    rankings = {"ical audit": suspects} | {f"cleanlab, {name}": rows for name, rows in rivals.items()}
    found = {name: np.isin(rows[: len(swapped)], swapped).sum() for name, rows in rankings.items()}
    print(f"| Ranking | Swapped rows among its first {len(swapped)} |\n| --- | --- |")
    for name, count in found.items():
        print(f"| {name} | {count} |")
    share = found["ical audit"] / len(swapped)
    print(f"\nFound {share:.1%}, target {FOUND_TARGET:.0%}: {verdict(share >= FOUND_TARGET)}")
    print(f"No fewer than cleanlab: {verdict(found['ical audit'] == max(found.values()))}")
    listed = f"Estimated {results['audit']['estimated_wrong']} wrong, and listed {len(suspects)}"
    print(f"{listed}, at least as many as were swapped: {verdict(len(suspects) >= len(swapped))}")
    for verb in seconds:
        print(f"ical {verb}: {seconds[verb]:.1f} s, and {statistics.median(cpu_seconds[verb][1:]):.1f} s of CPU")
    ratio = seconds["audit"] / seconds["train"]
    print(f"An audit takes {ratio:.2f} of a train's time, target {COST_TARGET:g}: {verdict(ratio <= COST_TARGET)}")


if __name__ == "__main__":
    main()
