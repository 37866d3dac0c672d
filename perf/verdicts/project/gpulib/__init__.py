"""The library under test: it passes a call on, after the work that a commit has planted."""

from gpulib import unrelated
from gpulib.planted import STEPS

__all__ = ["passed_on", "unrelated"]


def passed_on(name, call):
    steps = (None,) * STEPS.get(name, 0)

    def run():
        for _ in steps:
            pass
        return call()

    return run
