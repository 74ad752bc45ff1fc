"""The default text model's accuracy against two plain rivals: python -m benchmarks.text_default --data FOLDER

Ours gets no key but the paths. A rival's C is chosen on the validation rows, and it is then fitted on those too.
The logistic regression reads the last layer of the same encoder.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_union
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import LinearSVC

import ical_ray
from benchmarks import text_sets
from benchmarks.timing import machine, verdict
from ical_ray.backends.local import LocalBackend
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import resolve_job

LEAD_TARGETS = {"Logistic regression": 0.025, "TF-IDF and an SVM": 0.03}
BANKING77_TARGET = 0.94
FEW_ROWS_TARGETS = {10: 0.85, 2: 0.72}  # by the rows of a class
DRAWS = 3
OTHER_ENCODERS = ("intfloat/e5-small-v2", "distilbert/distilgpt2")
OTHER_ENCODERS_ROWS = 1500
Scores = dict[str, list[float]]  # by model: the accuracy, or for multi-label data the mAP and the micro-F1


def contest(keys: dict[str, Any], standardise: bool = False) -> Scores:
    metrics = ical_ray.train(keys)["metrics"]
    ours = [metrics[name] for name in ("test_accuracy", "test_map", "test_micro_f1") if name in metrics]

    resolved = resolve_job(given_keys(keys | {"train.folds": 1}))
    data = Preprocessor(locate(keys["storage"])).train_data(resolved, LocalBackend())
    last_layer = normalize(data.arrays["inputs"][:, -data.config.probe_width :])
    texts = np.array(resolved.dataset.inputs.to_pylist(), dtype=object)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    tf_idf = make_union(words, characters).fit(texts[resolved.dataset.rows_in("train")]).transform(texts).tocsr()
    costs = [3, 10, 30]
    if standardise:
        last_layer = StandardScaler().fit(last_layer[data.split.train]).transform(last_layer)
        costs = [0.01, 0.1, 1]
    return {
        "ical train": ours,
        "Logistic regression": rival(lambda cost: LogisticRegression(C=cost, max_iter=300), costs, last_layer, data),
        "TF-IDF and an SVM": rival(lambda cost: LinearSVC(C=cost, tol=0.01, random_state=0), [0.3, 1], tf_idf, data),
    }


def rival(make: Callable[[float], Any], costs: list[float], features: Any, data: Any) -> list[float]:
    labels = data.labels
    split = data.split

    def fit(cost: float, rows: np.ndarray) -> Any:
        model = make(cost) if labels.ndim == 1 else OneVsRestClassifier(make(cost))
        return model.fit(features[rows], labels[rows])

    def score(model: Any, rows: np.ndarray) -> float:
        if labels.ndim == 1:
            return model.score(features[rows], labels[rows])
        return average_precision_score(labels[rows], model.decision_function(features[rows]))

    def micro_f1(model: Any, rows: np.ndarray, threshold: float) -> float:
        return f1_score(labels[rows], model.decision_function(features[rows]) > threshold, average="micro")

    models = {cost: fit(cost, split.train) for cost in costs}
    cost = max(costs, key=lambda cost: score(models[cost], split.val))
    final = fit(cost, np.concatenate([split.train, split.val]))
    if labels.ndim == 1:
        return [score(final, split.test)]
    threshold = max(np.linspace(-2, 0, 21), key=lambda threshold: micro_f1(models[cost], split.val, threshold))
    return [score(final, split.test), micro_f1(final, split.test, threshold)]


def print_row(name: str, scores: Scores, column: int = 0) -> None:
    print(f"| {name} | " + " | ".join(f"{100 * values[column]:.1f}" for values in scores.values()) + " |", flush=True)


def is_below_neither(scores: Scores) -> bool:
    return bool((np.array(scores["ical train"]) >= np.max(list(scores.values()), axis=0)).all())


def single_label(data: Path, write: Callable[..., dict[str, Any]]) -> None:
    sets = {"Banking77": text_sets.banking77(data)}
    sets |= {name: text_sets.built_in(data, name.lower()) for name in ("TREC", "MR", "CR")}
    results = {}
    for name, rows in sets.items():
        results[name] = contest(write(name, *rows))
        print_row(name, results[name])
    means = {model: np.mean([scores[model] for scores in results.values()], axis=0) for model in results["TREC"]}
    print_row("Mean", means)
    for model, target in LEAD_TARGETS.items():
        lead = (means["ical train"] - means[model])[0]
        print(f"Lead over {model}: {100 * lead:.1f} points, target {100 * target:g}: {verdict(lead >= target)}")
    print(f"Below neither on any set: {verdict(all(map(is_below_neither, results.values())))}")
    print(
        f"Banking77 at least {BANKING77_TARGET}: {verdict(results['Banking77']['ical train'][0] >= BANKING77_TARGET)}"
    )


def multi_label(data: Path, write: Callable[..., dict[str, Any]]) -> None:
    keys = write("joined", *map(text_sets.joined, text_sets.banking77(data)))
    scores = contest(keys | {"data.label_separator": text_sets.SEPARATOR})
    print_row("Joined Banking77, mAP", scores)
    print_row("Joined Banking77, micro-F1", scores, column=1)
    print(f"Below neither: {verdict(is_below_neither(scores))}")


def few_rows(data: Path, write: Callable[..., dict[str, Any]]) -> None:
    train, test = text_sets.banking77(data)
    for rows, target in FEW_ROWS_TARGETS.items():
        jobs = (write(f"few-{rows}-{seed}", text_sets.draw(train, rows, seed), test) for seed in range(DRAWS))
        accuracies = [ical_ray.train(keys)["metrics"]["test_accuracy"] for keys in jobs]
        mean = np.mean(accuracies)
        each = np.round(accuracies, 3)
        print(f"{rows} rows a class: {mean:.3f} from {each}, target {target}: {verdict(mean >= target)}")


def other_encoders(data: Path, write: Callable[..., dict[str, Any]]) -> None:
    """The logistic regression gets standardised features, without which these encoders cost it many points."""
    train, test = text_sets.built_in(data, "trec")
    keys = write("part-of-trec", train[:OTHER_ENCODERS_ROWS], test)
    for encoder in OTHER_ENCODERS:
        scores = contest(keys | {"model.name": f"hf:{encoder}"}, standardise=True)
        print_row(f"{encoder}, part of TREC", scores)
        print(f"Within a point: {verdict(scores['ical train'][0] >= scores['Logistic regression'][0] - 0.01)}")


PARTS = {part.__name__: part for part in (single_label, multi_label, few_rows, other_encoders)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds banking77/, trec/, mr/ and cr/")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the CSV files, the features and the runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)

        def write(name: str, train: text_sets.Rows, test: text_sets.Rows) -> dict[str, Any]:
            return text_sets.write(folder, name, train, test) | {"storage": str(folder / "runs")}

        print(f"{machine()}\n\n| Test score, % | ical train | {' | '.join(LEAD_TARGETS)} |\n| --- | --- | --- | --- |")
        for name in arguments.only:
            PARTS[name](arguments.data, write)


if __name__ == "__main__":
    main()
