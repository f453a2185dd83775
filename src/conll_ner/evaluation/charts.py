"""Computes the axes and points of the report's charts."""

from collections.abc import Mapping, Sequence
from math import ceil, floor, log10
from typing import Any, NamedTuple

_MIN_LOSS = 1e-6  # for the logarithmic axis


class Axis(NamedTuple):
    name: str
    ticks: list[float]
    is_logarithmic: bool = False

    def normalize(self, value: float) -> float:
        """Return the position of `value` on the axis, from 0 to 1."""
        scale = log10 if self.is_logarithmic else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return (scale(value) - low) / (high - low)


class Point(NamedTuple):
    x: float
    y: float
    radius: float = 0
    tooltip: str = ""


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    points: list[Point]
    is_line: bool = True  # otherwise a scatter plot with the diagonal


def build_training_charts(training: Mapping[str, Any]) -> list[Chart]:
    """Return the loss and dev F1 curves from `training`, an entry of a pipeline's meta."""
    if not (history := training.get("history")):
        return []
    losses = [Point(step, max(loss, _MIN_LOSS)) for step, loss in history["loss"]]
    scores = [Point(s, 100 * f, 3, f"step {s:,}: {100 * f:.2f}") for s, f in history["dev"]]
    step_axis = _build_linear_axis("step", 0, scores[-1].x)
    exponents = _get_enclosing_range([log10(point.y) for point in losses])
    loss_axis = Axis("loss", [10.0**exponent for exponent in exponents], is_logarithmic=True)
    f1_values = [point.y for point in scores]
    f1_axis = _build_linear_axis("F1", max(0, min(f1_values) - 1), max(f1_values))
    return [
        Chart("Training loss", step_axis, loss_axis, losses),
        Chart(f"Dev F1: the model is from step {training['step']:,}", step_axis, f1_axis, scores),
    ]


def build_calibration_chart(calibration: Mapping[str, Any] | None) -> Chart | None:
    """Return the reliability diagram of `calibration`, an entry of `analysis`."""
    if not calibration:
        return None
    bins = [(row["score"], row["precision"], row["count"]) for row in calibration["bins"]]
    max_count = max(count for *_, count in bins)
    points = [
        Point(x, y, 2 + 8 * (count / max_count) ** 0.5, f"{count:,} entities, {y:.0%} correct")
        for x, y, count in bins
    ]
    x_axis, y_axis = _build_linear_axis("score", 0, 1), _build_linear_axis("precision", 0, 1)
    return Chart("Calibration: a larger dot has more entities", x_axis, y_axis, points, False)


def _build_linear_axis(name: str, low: float, high: float) -> Axis:
    """Return an axis with about five round ticks that enclose `low` and `high`."""
    min_step = ((high - low) or 1) / 5
    power = 10.0 ** floor(log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= min_step)
    return Axis(name, [i * step for i in _get_enclosing_range([low / step, high / step])])


def _get_enclosing_range(values: Sequence[float]) -> range:
    first = floor(min(values))
    return range(first, max(ceil(max(values)), first + 1) + 1)
