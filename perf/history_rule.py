"""The product's rule for a single uploaded run, for a script that replays a stored history.

`fit` takes the earlier runs (runs x benchmarks, smaller is better, NaN where missing) and returns
a function that scores candidate runs. A score above a threshold is `regressed`.
"""

import sys
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # a replay script needs only NumPy installed

from service.analysis.expectation import ALARM, Table, logarithms
from service.analysis.measurement import DEFAULT_THRESHOLD
from service.analysis.single_run import Rule

THRESHOLDS = {"default": ALARM}


def fit(history: Table) -> Callable[[Table], Table]:
    rule = Rule.fit(logarithms(history))
    return lambda runs: rule.score(logarithms(runs), DEFAULT_THRESHOLD)
