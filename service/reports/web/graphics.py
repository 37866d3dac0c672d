"""Geometry of the small SVG figures. Templates draw them."""

import math
from collections.abc import Sequence

RATIO_WIDTH = 200
RATIO_TICKS = (0.5, 0.9, 1, 1.1, 2)
LINEAR_WITHIN = 0.03  # the ratio axis is compressed past this, so that 2% and 2x both show
LEAST_SPAN = 0.1  # of its level: a sparkline does not blow a quiet series up into a storm


def ratio_x(ratio: float) -> int:
    """A ratio past the outer ticks lies just outside them."""
    reach = math.asinh(math.log(RATIO_TICKS[-1]) / LINEAR_WITHIN)
    place = math.asinh(math.log(ratio) / LINEAR_WITHIN) / reach
    return round(RATIO_WIDTH * (0.5 + 0.44 * max(-1.08, min(place, 1.08))))


def scaled(
    values: Sequence[float], width: int, height: int, least_span: float = LEAST_SPAN
) -> list[tuple[int, int]]:
    """The values that are not NaN, as points within the box."""
    present = [(index, value) for index, value in enumerate(values) if value == value]
    if not present:
        return []
    low, high = min(value for _, value in present), max(value for _, value in present)
    middle = low / 2 + high / 2
    scale = height / (max(high - low, abs(middle) * least_span) or 1)
    step, last = width / max(len(values) - 1, 1), len(values) - 1
    return [
        (round(width - (last - index) * step), round(height / 2 - (value - middle) * scale))
        for index, value in present
    ]


def path(points: Sequence[tuple[int, int]]) -> str:
    return "M" + " ".join([f"{x} {y}" for x, y in points]) + "h0" if points else ""
