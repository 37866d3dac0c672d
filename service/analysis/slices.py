"""From interleaved slices to one value per process."""

import numpy as np


def process_values(times: np.ndarray, is_head: np.ndarray) -> np.ndarray:
    """`times` has a row a round and a column a process."""
    logs = np.log(times)
    own = np.median(logs, axis=0)
    drift = np.median(logs - own, axis=1, keepdims=True)
    values: np.ndarray = np.exp(np.median(logs - drift, axis=0))
    return values
