"""From interleaved slices to one value per process."""

import numpy as np


def process_values(means: np.ndarray, steady: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each process's mean time and its steady time, with the drift between rounds taken out.

    Both tables have a row a round and a column a process. A disturbance only ever adds time, so
    the steady time leaves out a process's slowest quarter of slices. The mean leaves out nothing.
    """
    logs = np.log(steady)
    drift = np.exp(np.median(logs - np.median(logs, axis=0), axis=1, keepdims=True))
    calmest = np.sort(steady / drift, axis=0)[: max(1, 3 * len(steady) // 4)]
    return (means / drift).mean(axis=0), calmest.mean(axis=0)
