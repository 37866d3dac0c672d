"""A Comparison as a page's table, and as one HTML file that needs nothing else."""

import base64
import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from service.analysis.comparison import Comparison, Row, Verdict
from service.analysis.measurement import Measurement
from service.reports.web import templating

FIRST_ROWS = 200  # a browser lays out no more until it is asked to
MOST_SAMPLES = 100  # a side
ORDER = {verdict: place for place, verdict in enumerate(Verdict)}

Samples = Mapping[str, tuple[Sequence[float], Sequence[float]]]  # by name: the base's, the head's


@dataclass(frozen=True)
class Split:
    """One side's time for a call."""

    side: str
    kernels: float
    host: float


@dataclass(frozen=True)
class Table:
    comparison: Comparison
    samples: Samples

    def rows(self) -> tuple[list[Row], list[Row]]:
        """Worst first: those shown at once, and the rest."""

        def rank(row: Row) -> tuple[bool, int, float]:
            size = abs(math.log(row.ratio)) if row.moved and row.ratio else 0
            return not row.moved, ORDER[row.verdict], -size

        ordered = sorted(self.comparison.rows, key=rank)
        return ordered[:FIRST_ROWS], ordered[FIRST_ROWS:]

    def distributions(self, row: Row) -> str:
        """Each side's values, or evenly spaced quantiles of many, with a bar between the sides."""
        sides = []
        for values in self.samples.get(row.name, ()):
            if len(values) > MOST_SAMPLES:
                ordered, step = sorted(values), (len(values) - 1) / (MOST_SAMPLES - 1)
                values = [ordered[round(place * step)] for place in range(MOST_SAMPLES)]
            sides.append(" ".join([f"{value:.5g}" for value in values]))
        return "|".join(sides) if any(sides) else ""

    @staticmethod
    def splits(row: Row) -> list[Split]:
        sides = (
            ("Previous", row.base_profile, row.previous),
            ("Current", row.head_profile, row.current),
        )
        return [
            Split(side, profile.kernel_time, max(0, total - profile.kernel_time))
            for side, profile, total in sides
            if profile and profile.kernel_time is not None and total and row.unit == "ns"
        ]


def samples_of(measurement: Measurement) -> Samples:
    return {
        row.name: (
            [value for each in row.generations for value in each.base],
            [value for each in row.generations for value in each.head],
        )
        for row in measurement.benchmarks
    }


def as_file(table: Table, current: str, previous: str) -> bytes:
    """Its content security policy lets its own style and script run, and nothing load."""
    static = files(__package__) / "static"
    style, script = (
        "".join((static / name).read_text("utf-8") for name in names)
        for names in (("base.css", "comparison.css"), ("figures.js", "comparison.js"))
    )
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    page = templating.environment().get_template("comparison_file.html")
    return page.render(
        table=table, current=current, previous=previous, style=style, script=script, policy=policy
    ).encode(errors="replace")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
