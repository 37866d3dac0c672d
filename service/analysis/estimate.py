"""A change and its uncertainty, with the process as the unit of replication."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

CLIP = 1.5  # standard deviations, past which a process pulls no harder
CLIPPED_VARIANCE = 0.7785  # of a standard normal value that is clipped there
FEWEST_TO_CLIP = 8  # degrees of freedom; fewer cannot tell an outlier from the spread
MAX_STEPS = 50

Sides = tuple[np.ndarray, np.ndarray]  # one generation's base and head, a value a process


@dataclass(frozen=True)
class Estimate:
    change: float  # head less base
    error: float  # its standard error; infinite with too few processes
    freedom: float

    def margin(self, miss_rate: float) -> float:
        """Half the width of its interval."""
        if math.isinf(self.error):
            return math.inf
        return self.error * float(stdtrit(self.freedom, 1 - miss_rate / 2))

    def chance(self, direction: float) -> float:
        """How often identical code would land this far in `direction`, which is 1 or -1."""
        if math.isinf(self.error):
            return 1
        if self.error == 0:
            return float(direction * self.change <= 0)
        return float(stdtr(self.freedom, -direction * self.change / self.error))


def estimate(generations: Sequence[Sides], robust: bool = True) -> Estimate:
    """Fits value = its generation's level + its side's change, by Huber's "proposal 2".

    That problem is convex. So unlike a median it does not jump between the modes of two-mode
    noise, and unlike a mean it is not carried off by one stray process.
    """
    values = np.concatenate([side for generation in generations for side in generation])
    side = np.repeat(np.arange(2 * len(generations)), [len(s) for g in generations for s in g])
    group, sizes = side // 2, np.bincount(side // 2)

    def centred(column: np.ndarray) -> np.ndarray:
        means: np.ndarray = np.bincount(group, column) / sizes
        return np.asarray(column - means[group])

    contrast = centred(side % 2)
    information = contrast @ contrast
    change = contrast @ values / information
    residuals = centred(values) - change * contrast
    freedom = len(values) - len(generations) - 1
    if freedom < 1:
        return Estimate(float(change), math.inf, 0)
    spread = math.sqrt(residuals @ residuals / freedom)
    if not robust or freedom < FEWEST_TO_CLIP or spread < 1e-12:
        return Estimate(float(change), spread / math.sqrt(information), freedom)

    # Fitting has already drawn the residuals in, by this much.
    clip = CLIP * math.sqrt(freedom / len(values))
    for _ in range(MAX_STEPS):
        pulls = np.clip(residuals, -clip * spread, clip * spread)
        step = contrast @ pulls / information
        change += step
        residuals -= pulls - centred(pulls) + step * contrast
        previous, spread = spread, math.sqrt(pulls @ pulls / freedom / CLIPPED_VARIANCE)
        if abs(spread - previous) + abs(step) < spread / 200:
            break
    unclipped = max(1, int(np.count_nonzero(abs(pulls) < clip * previous)))
    error = math.sqrt(pulls @ pulls / freedom / information) * len(values) / unclipped
    return Estimate(float(change), error, freedom)
