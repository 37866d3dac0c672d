"""The built-in suite, less its latency rows, with every call going through gpulib."""

import importlib
import pkgutil
from dataclasses import replace

import gpulib

from bench_suite import suite
from bench_suite.definition import registered


def through_library(row):
    def set_up(xp, **arguments):
        timed = row.set_up(xp, **arguments)
        return replace(timed, call=gpulib.passed_on(row.name, timed.call))

    return replace(row, set_up=set_up)


for module in pkgutil.iter_modules(suite.__path__):
    importlib.import_module(f"{suite.__name__}.{module.name}")
registered[:] = [through_library(row) for row in registered if not row.name.startswith("latency/")]
