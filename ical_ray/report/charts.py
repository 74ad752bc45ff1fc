"""Charts as SVG images. They hold numbers and the job's keys; users' names stay in the HTML, where any script shows."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's, which colour-blind readers can tell apart. The first is for a baseline.
COLOURS = ("#555c66", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY, BLUE, RED = COLOURS[:3]
LINE_STYLES = ("solid", "dashed", "dotted")  # names that CSS and matplotlib share
MOST_MARKED_EPOCHS = 30
MOST_POINTS = 300  # more are averaged in bins
BINS = 20
_AXIS_LABELS = {"loss.lambda": "λ (loss.lambda)", "loss.margin": "m (loss.margin)"}


class Pen(NamedTuple):
    colour: str
    line_style: str = "solid"


class _Marker(NamedTuple):
    shape: str
    fill: str
    edge: str
    size: int


# By a trial's status, in the order in which they are drawn.
_TRIAL_MARKERS = {
    "finished": _Marker("o", BLUE, BLUE, 6),
    "stopped": _Marker("o", "none", BLUE, 6),
    "winner": _Marker("*", RED, RED, 13),
}


def pen(number: int) -> Pen:
    """Return the pen of a cell's arm. When the colours run out, they come again with another line style."""
    if number == 0:
        return Pen(GREY)
    colours = COLOURS[1:]
    repeat, index = divmod(number - 1, len(colours))
    return Pen(colours[index], LINE_STYLES[repeat % len(LINE_STYLES)])


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def by_epoch(
    lines: Sequence[tuple[Sequence[float], Pen]],
    label: str,
    kept_epoch: int | None = None,
    second_stage: int | None = None,
    ceiling: float | None = None,
) -> str:
    """Draw lines that have a value for each epoch. The epochs from `second_stage` on are shaded.

    The scale ends just above `ceiling`, if it would go further.
    """
    axes = _new_axes("Epoch", label)
    for values, (colour, line_style) in lines:
        # Markers would hide a line's dashes, but a line of one point is nothing without its marker.
        has_markers = len(values) == 1 or (len(values) <= MOST_MARKED_EPOCHS and line_style == "solid")
        epochs = range(1, len(values) + 1)
        axes.plot(epochs, values, color=colour, linestyle=line_style, marker="o", markersize=3 if has_markers else 0)
    if second_stage:
        last_epoch = len(lines[0][0])
        axes.axvspan(second_stage - 0.5, last_epoch + 0.5, color="#f1f3f5", zorder=0)
    if kept_epoch:
        axes.axvline(kept_epoch, color=GREY, linestyle=":", linewidth=1)
    if ceiling:
        low, high = axes.get_ylim()
        axes.set_ylim(low, min(high, ceiling + 0.04 * (ceiling - low)))
    _use_integer_ticks(axes)
    return _as_data_uri(axes)


def precision_by_share(
    shares: np.ndarray, precisions: np.ndarray, promised: float | None, at_threshold: tuple[float, float] | None
) -> str:
    """Draw the precision of the surest rows against their share, with the promised precision and its threshold."""
    axes = _new_axes("Rows accepted, surest first, %", "Precision, %")
    axes.plot(100 * shares, 100 * precisions, color=BLUE, marker="o" if len(shares) == 1 else "")
    if promised:
        axes.axhline(100 * promised, color=GREY, linestyle="--", linewidth=1)
    if at_threshold:
        share, precision = at_threshold
        axes.plot(100 * share, 100 * precision, "o", color=RED, markersize=8, clip_on=False)
    lowest = min(axes.get_ylim()[0], 98)
    axes.set(xlim=(0, 102), ylim=(lowest, 100 + 0.04 * (100 - lowest)))
    axes.locator_params("y", steps=[1, 2, 5, 10])  # a tick such as 100.00 would push the label out
    return _as_data_uri(axes)


def reliability_diagram(
    confidences: np.ndarray, frequencies: np.ndarray, counts: np.ndarray, labels: Sequence[str]
) -> str:
    """Draw a point for each bin of confidence, which is the larger the more predictions it holds."""
    axes = _new_axes(*labels)
    axes.plot([0, 100], [0, 100], color=GREY, linestyle="--", linewidth=1)
    sizes = 8 + 190 * np.sqrt(counts / counts.max())
    axes.scatter(100 * confidences, 100 * frequencies, sizes, color=BLUE, alpha=0.8, linewidths=0, zorder=3)
    axes.set(xlim=(-4, 104), ylim=(-6, 106))
    return _as_data_uri(axes)


def confusion_by_angle(degrees: np.ndarray, error_rates: np.ndarray) -> str:
    """Draw a point for each pair of classes, or for many pairs the means of bins of like angle."""
    axes = _new_axes("Angle between the two class vectors, degrees", "Rows taken for the other class, %")
    if len(degrees) > MOST_POINTS:
        bins = np.array_split(np.argsort(degrees), BINS)
        degrees = np.array([degrees[pairs].mean() for pairs in bins])
        error_rates = np.array([error_rates[pairs].mean() for pairs in bins])
    axes.plot(degrees, 100 * error_rates, "o", color=BLUE, alpha=0.7, markersize=5)
    return _as_data_uri(axes)


def score_by_value(
    key: str,
    points: Mapping[str, Sequence[tuple[float, float]]],
    *,
    all_scores: Sequence[float],
    control_score: float | None,
    metric_label: str,
    log_scale: bool,
) -> str:
    """Draw a search's validation scores, in per cent, against the values of one key.

    Args:
        points: the values and scores of the trials that are `finished`, `stopped` or the `winner`.
        all_scores: these set the scale, so that it is the same in all of a search's charts.
    """
    axes = _new_axes(_AXIS_LABELS.get(key, key), f"Validation {metric_label}, %")
    if control_score is not None:
        axes.axhline(control_score, color=GREY, linestyle="--", linewidth=1)
    for status, (shape, fill, edge, size) in _TRIAL_MARKERS.items():
        if points.get(status):
            values, scores = zip(*points[status], strict=True)
            axes.plot(values, scores, shape, markerfacecolor=fill, markeredgecolor=edge, markersize=size)

    lowest = min(all_scores)
    highest = max(all_scores)
    margin = 0.08 * (highest - lowest) or 0.5
    axes.set_ylim(lowest - margin, highest + margin)
    if log_scale:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    elif all(isinstance(value, int) for of_status in points.values() for value, _ in of_status):
        _use_integer_ticks(axes)
    return _as_data_uri(axes)


def _use_integer_ticks(axes: "Axes") -> None:
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def _new_axes(x_label: str, y_label: str) -> "Axes":
    from matplotlib.figure import Figure  # slow to import. A bare Figure leaves pyplot's state and backend alone.

    axes = Figure(figsize=(5.2, 3.1)).add_axes((0.135, 0.16, 0.84, 0.81))
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8eaed", linewidth=0.8)
    axes.ticklabel_format(useOffset=False)
    return axes


def _as_data_uri(axes: "Axes") -> str:
    svg = io.BytesIO()
    axes.figure.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return data_uri("image/svg+xml", svg.getvalue())
