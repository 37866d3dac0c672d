"""Randomises where the next allocations fall.

The kernel randomises pages, but not offsets within them. Those follow from all that the process
has allocated so far, so any edit moves them for one whole side, and reads as a change of a few
percent. Drawn anew in each process, they are noise that the interval accounts for.
"""

import os
import random

_random = random.Random(os.urandom(8))  # the global generator is seeded alike on both sides


def ballast() -> list[object]:
    """Hold it for as long as the benchmark lives."""
    small = [bytes(size) for size in range(2, 480, 16) for _ in range(_random.randrange(32))]
    # Past Python's own allocator, up to the size at which malloc maps whole pages.
    large = [bytearray(int(2 ** _random.uniform(9, 16.9))) for _ in range(24)]
    return [small, large]
