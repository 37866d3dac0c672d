"""Other programs on the machine: python -m perf.verdicts.neighbours gpu|cpu|memory

Each prints a line when it is ready, and ends when its standard input closes.
"""

import random
import select
import sys
import time

CARD_BYTES = 8 * 10**9


def in_bursts(work):
    """Busy about a third of the time, for 0.05 to 1 s at once."""
    print(flush=True)
    while not select.select([sys.stdin], [], [], random.uniform(0.1, 2))[0]:
        end = time.monotonic() + random.uniform(0.05, 1)
        while time.monotonic() < end:
            work()


def gpu():
    import cupy

    data = cupy.ones(2**26, "float32")

    def work():
        cupy.add(data, 1, out=data)
        cupy.cuda.runtime.deviceSynchronize()

    work()
    in_bursts(work)


def cpu():
    data = bytearray(2**25)
    in_bursts(lambda: bytes(data))


def memory():
    """Leaves what an 8 GB card has."""
    from cupy.cuda import runtime

    runtime.malloc(runtime.memGetInfo()[0] - CARD_BYTES)
    print(flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    {"gpu": gpu, "cpu": cpu, "memory": memory}[sys.argv[1]]()
