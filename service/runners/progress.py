"""How a measurement says where it stands."""

import sys
from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # the step, how much of it is done, and of how much


def log_steps(step: str, done: int, total: int) -> None:
    if done == 0:
        print(step, file=sys.stderr, flush=True)
