"""Raw kernels, from the .cu files in this folder."""

import functools
from pathlib import Path
from types import ModuleType
from typing import Any

THREADS = 256


@functools.cache
def raw_kernel(xp: ModuleType, file: str, name: str) -> Any:
    """CuPy compiles and loads a file once, however many of its kernels are asked for."""
    return xp.RawKernel(Path(__file__).with_name(file).read_text(), name)


def blocks_for(size: int) -> int:
    return -(-size // THREADS)
