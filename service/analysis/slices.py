"""From interleaved slices to one value per process.

A shared machine changes speed by tens of percent, for milliseconds at a time. Slices that are
neighbours in time nearly always share its state, so processes are compared through those.
"""

from dataclasses import dataclass

import numpy as np

REACH = 4  # how many slices ahead still count as neighbours
TOLERANCE = 1.5  # standard deviations, at which a pair that straddles a change counts half
STEPS = 8
RUNS = 0.4  # the correlation between successive slices that shows the machine at work


@dataclass(frozen=True)
class ProcessValues:
    mean: np.ndarray  # by process; stalls and all
    steady: np.ndarray
    error: float  # what more slices could still take off the steady values, as a share


def process_values(process: np.ndarray, means: np.ndarray, steady: np.ndarray) -> ProcessValues:
    """The arguments hold a value a slice, in the order taken, for whole rounds."""
    logs = np.log(steady)
    offsets, error = _offsets(process, logs)
    own = logs - offsets[process]
    level = np.median(own)
    machine = _machine(own - level, one_call=np.array_equal(means, steady))
    calmed = np.bincount(process, means / np.exp(machine)) / np.bincount(process)
    return ProcessValues(calmed, np.exp(level + offsets), error)


def _machine(logs: np.ndarray, one_call: bool) -> np.ndarray:
    """How much slower than usual the machine was at each slice."""
    swings = logs - logs.mean()
    # Slices of one call hold the code's stalls too. Those come singly, and the machine's in runs.
    if one_call and swings[1:] @ swings[:-1] < RUNS * swings @ swings:
        return np.zeros(len(logs))
    # A median of five follows the machine, but not one slice's stall.
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(logs, 2, mode="reflect"), 5)
    return np.asarray(np.median(windows, axis=1))


def _offsets(process: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, float]:
    """Least squares on the differences between neighbours, reweighted against outliers."""
    count = int(process.max()) + 1
    # A disturbance only ever adds time, so the faster slices are the safer place to start.
    offsets = np.quantile(logs[np.argsort(process)].reshape(count, -1), 0.35, axis=1)
    if count == 1 or len(logs) == count:
        return offsets, 0
    earlier, later = np.nonzero(np.tri(len(logs), k=REACH) - np.tri(len(logs)))
    design = np.eye(count)[process[later]] - np.eye(count)[process[earlier]]
    steps, distance = logs[later] - logs[earlier], later - earlier
    for _ in range(STEPS):
        residuals = steps - design @ offsets
        spread = 1.48 * np.median(abs(residuals[distance == 1])) + 1e-5
        weighted = design.T / (distance * (1 + (residuals / (TOLERANCE * spread)) ** 2))
        # The constant fixes the offsets' mean, which differences leave open.
        inverse = np.linalg.inv(weighted @ design + 1 / count)
        offsets = inverse @ (weighted @ steps)
    return offsets, float(spread * np.sqrt((np.trace(inverse) - 1) / (count - 1)))
