"""A ratio and its uncertainty, with the process as the unit of replication."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from service.analysis.measurement import Generation


@dataclass(frozen=True)
class Estimate:
    change: float  # log of head over base
    error: float  # its standard error; infinite with too few processes
    freedom: float

    def interval(self, miss_rate: float) -> tuple[float, float]:
        if math.isinf(self.error):
            return -math.inf, math.inf
        margin = self.error * float(stdtrit(self.freedom, 1 - miss_rate / 2))
        return self.change - margin, self.change + margin

    def chance(self, direction: float) -> float:
        """How often identical code would land this far in `direction`, which is 1 or -1."""
        if math.isinf(self.error):
            return 1
        if self.error == 0:
            return float(direction * self.change <= 0)
        return float(stdtr(self.freedom, -direction * self.change / self.error))


def estimate(generations: Sequence[Generation]) -> Estimate:
    """Fit log value = the generation's level + the side's change. Values must be above zero."""
    logs = [(np.log(each.base), np.log(each.head)) for each in generations]
    weights = np.array([1 / (1 / len(base) + 1 / len(head)) for base, head in logs])
    steps = [head.mean() - base.mean() for base, head in logs]
    change = float(np.average(steps, weights=weights))
    levels = [np.concatenate([base, head - change]) for base, head in logs]
    residuals = np.concatenate([each - each.mean() for each in levels])
    freedom = len(residuals) - len(logs) - 1
    if freedom < 1:
        return Estimate(change, math.inf, 0)
    return Estimate(change, math.sqrt(residuals @ residuals / freedom / weights.sum()), freedom)
