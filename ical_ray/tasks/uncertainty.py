"""How far a score, or the difference between two, would move on another sample of such rows. See docs/scores.md."""

from collections.abc import Iterable, Sequence

import numpy as np

from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.paired import CONFIDENCE, Difference, RowNoise
from ical_ray.metrics.resampling import Groups
from ical_ray.tasks.metrics import Metric

Pair = tuple[Outcomes, Outcomes]  # two models on the same rows


def score_interval(metric: Metric, outcomes: Outcomes, groups: Groups) -> list[float] | None:
    """Return the score's 95% interval: Wilson's, for as many independent rows as would give its bootstrap variance.

    A bootstrap sees no doubt in rows that are all right, so that number is never more than the rows can vouch for.
    """
    from scipy.special import ndtri, stdtrit

    score = metric(outcomes)
    if score is None:
        return None
    if len(groups) < 2:
        return [0.0, 1.0]
    bias = 0.0
    if metric.of_rows:
        variance = groups.variance_of_mean(metric.of_rows(outcomes).astype(float))
    else:
        samples = _defined(metric.of_resamples(outcomes, copies) for copies in _bootstrap(outcomes, groups))
        variance = _variance(samples)
        bias = float(samples.mean()) - score

    quantile = float(ndtri((1 + CONFIDENCE) / 2))
    if len(groups) < groups.rows:  # the groups may be few, and so show too little of their variance
        degrees_of_freedom = _degrees_of_freedom(groups)
        variance *= 1 + 1 / degrees_of_freedom
        quantile = float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))
    rows = _informative_rows(metric, outcomes)
    if score in (0, 1) or not variance:  # nothing shows how alike a group's rows are, so they count as one
        rows *= groups.effective_count / groups.rows
    else:
        rows = min(rows, score * (1 - score) / variance)

    # On a few rows, a class's F1 comes out too low and its AP too high. The interval reaches further that way.
    unbiased = min(max(score - bias, 0.0), 1.0)
    ends = [*_wilson(score, rows, quantile), *_wilson(unbiased, rows, quantile)]
    return [min(ends), max(ends)]


def paired_difference(metric: Metric, ours: Outcomes, theirs: Outcomes, groups: Groups) -> Difference:
    """Return one model's score minus another's on the same rows."""
    mean = (metric(ours) or 0.0) - (metric(theirs) or 0.0)
    if len(groups) < 2:
        return Difference(mean)
    noise = row_noise(metric, [(ours, theirs)], groups)
    # As if they disagreed on one more row (Agresti and Min), or four rows that go one way would make a verdict.
    one_row = 1 / _informative_rows(metric, ours) ** 2
    return Difference(mean, noise.variance + one_row, noise.degrees_of_freedom, noise.null_variance + one_row)


def row_noise(metric: Metric, pairs: Sequence[Pair], groups: Groups) -> RowNoise:
    """Return the noise that the choice of rows gives to the mean of the pairs' differences."""
    of_rows = metric.of_rows
    if of_rows:
        differences = np.mean([of_rows(ours).astype(float) - of_rows(theirs) for ours, theirs in pairs], axis=0)
        variance = groups.variance_of_mean(differences)
        null_variance = float(np.square(groups.totals(differences)).sum()) / groups.rows**2
        return RowNoise(variance, null_variance, _degrees_of_freedom(groups))

    score = metric.of_resamples
    first, _ = pairs[0]
    differences_by_sample = _defined(
        np.mean([score(ours, copies) - score(theirs, copies) for ours, theirs in pairs], axis=0)
        for copies in _bootstrap(first, groups)
    )
    stacks = [ours.stacked_on(theirs) for ours, theirs in pairs]
    differences_by_swap = _defined(
        np.mean([score(stack, copies) - score(stack, 1 - copies) for stack in stacks], axis=0)
        for copies in groups.swaps(first.labels.size)
    )
    return RowNoise(_variance(differences_by_sample), _variance(differences_by_swap), _degrees_of_freedom(groups))


def _bootstrap(outcomes: Outcomes, groups: Groups) -> Iterable[np.ndarray]:
    return groups.bootstrap_samples(outcomes.labels.size)


def _defined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Join the samples' scores, without those of samples that drew no label."""
    scores = np.concatenate(list(blocks))
    return scores[~np.isnan(scores)]


def _variance(scores: np.ndarray) -> float:
    """Return their variance, without the residue of rounding where they are all equal."""
    return float(scores.round(12).var().round(20)) if len(scores) else 0.0


def _degrees_of_freedom(groups: Groups) -> float:
    return max(groups.effective_count - 1, 1.0)


def _informative_rows(metric: Metric, outcomes: Outcomes) -> float:
    """Return the number of rows that the score rests on. A mean over classes rests mostly on the rarest."""
    (positives,) = outcomes.class_counts().positives
    sizes = positives[positives > 0]
    if not len(sizes):
        return 1.0
    return len(sizes) ** 2 / float((1 / sizes).sum()) if metric.is_macro else float(sizes.sum())


def _wilson(share: float, rows: float, quantile: float) -> list[float]:
    pull = quantile**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    half = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return [min(max(centre - half, 0.0), share), max(min(centre + half, 1.0), share)]
