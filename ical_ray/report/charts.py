"""Charts as SVG images. They hold numbers and the job's keys; users' names stay in the HTML, where any script shows."""

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's, which colour-blind readers can tell apart. The first is for a baseline.
COLOURS = ("#555c66", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
LINES = ("solid", "dashed", "dotted")  # names that CSS and matplotlib share
MOST_POINTS, BINS = 300, 20
Series = Sequence[float]


class Pen(NamedTuple):
    colour: str
    line: str = LINES[0]


def pen(number: int) -> Pen:
    """An arm's. When the colours run out, they come again with another line."""
    if number == 0:
        return Pen(COLOURS[0])
    lap, place = divmod(number - 1, len(COLOURS) - 1)
    return Pen(COLOURS[1 + place], LINES[lap % len(LINES)])


def data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def by_epoch(
    lines: Sequence[tuple[Series, Pen]], label: str, kept: int | None = None, second_stage: int | None = None
) -> str:
    """The epochs from `second_stage` on are shaded."""
    axes = _axes("Epoch", label)
    for values, own in lines:
        marked = len(values) == 1 or (len(values) <= 30 and own.line == LINES[0])  # marks would hide the dashes
        epochs = range(1, len(values) + 1)
        axes.plot(epochs, values, color=own.colour, linestyle=own.line, marker="o", markersize=3 * marked)
    if second_stage:
        axes.axvspan(second_stage - 0.5, len(lines[0][0]) + 0.5, color="#f1f3f5", zorder=0)
    if kept:
        axes.axvline(kept, color=COLOURS[0], linestyle=":", linewidth=1)
    _whole_ticks(axes)
    return _image(axes)


def confusion_by_angle(degrees: np.ndarray, error_rates: np.ndarray) -> str:
    """Each pair, or for many pairs the means of groups of like angle."""
    axes = _axes("Angle between the two class vectors, degrees", "Rows taken for the other class, %")
    if len(degrees) > MOST_POINTS:
        groups = np.array_split(np.argsort(degrees), BINS)
        degrees, error_rates = (
            np.array([values[group].mean() for group in groups]) for values in (degrees, error_rates)
        )
    axes.plot(degrees, 100 * error_rates, "o", color=COLOURS[1], alpha=0.7, markersize=5)
    return _image(axes)


def score_by_value(
    key: str,
    marks: dict[str, list[tuple[float, float]]],
    control: float | None,
    scores: Series,
    log: bool,
    measure: str,
) -> str:
    """`marks` holds the `finished`, `stopped` and `winner` points. `scores` sets the scale, the same in every chart."""
    axes = _axes(
        {"loss.lambda": "λ (loss.lambda)", "loss.margin": "m (loss.margin)"}.get(key, key), f"Validation {measure}, %"
    )
    if control is not None:
        axes.axhline(control, color=COLOURS[0], linestyle="--", linewidth=1)
    styles = {"finished": ("o", COLOURS[1], 6), "stopped": ("o", "none", 6), "winner": ("*", COLOURS[2], 13)}
    for kind, (marker, face, size) in styles.items():
        if marks[kind]:
            edge = COLOURS[1] if face == "none" else face
            axes.plot(
                *zip(*marks[kind], strict=True), marker, markerfacecolor=face, markeredgecolor=edge, markersize=size
            )
    margin = 0.08 * (max(scores) - min(scores)) or 0.5
    axes.set_ylim(min(scores) - margin, max(scores) + margin)
    if log:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    elif all(isinstance(value, int) for own in marks.values() for value, _ in own):
        _whole_ticks(axes)
    return _image(axes)


def _whole_ticks(axes: "Axes") -> None:
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def _axes(x_label: str, y_label: str) -> "Axes":
    from matplotlib.figure import Figure  # slow to import. A bare Figure leaves pyplot's state and backend alone.

    axes = Figure(figsize=(5.2, 3.1)).add_axes((0.135, 0.16, 0.84, 0.81))
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8eaed", linewidth=0.8)
    axes.ticklabel_format(useOffset=False)
    return axes


def _image(axes: "Axes") -> str:
    axes.figure.figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return data_uri("image/svg+xml", svg.getvalue())
