"""What a user waits for in a fresh process: the import, and compilation with no cache."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from bench_suite import Skip, Timed, benchmark
from bench_suite.suite._checks import require

THRESHOLD = "10%"  # a call takes seconds, so there is time for only a few

THREE_KERNELS = """
import cupy
x = cupy.arange(4, dtype="int32")
print((x * x + x).tolist())
"""

FIRST_KERNEL = """
import cupy
out = cupy.empty(1, "int32")
kernel = cupy.RawKernel('extern "C" __global__ void first(int* out) { *out = 42; }', "first")
kernel((1,), (1,), (out,))
print(out.item())
"""


@benchmark("latency/import", threshold=THRESHOLD)
def import_package(xp: ModuleType) -> Timed:
    program = f"import {xp.__name__} as xp; print(xp.__file__)"
    return Timed(
        lambda: _run(program),
        check=lambda file: require(file == xp.__file__, f"imported {file}, not {xp.__file__}"),
    )


@benchmark("latency/precompile", threshold=THRESHOLD, gpu_only=True)
def precompile(xp: ModuleType) -> Timed:
    return _with_empty_caches(xp, THREE_KERNELS, prints="[0, 2, 6, 12]", kernels=3)


@benchmark("latency/ttfp", threshold=THRESHOLD, gpu_only=True)
def first_kernel(xp: ModuleType) -> Timed:
    return _with_empty_caches(xp, FIRST_KERNEL, prints="42", kernels=1)


def _with_empty_caches(xp: ModuleType, program: str, prints: str, kernels: int) -> Timed:
    runtime = xp.cuda.runtime
    if runtime.deviceGetAttribute(runtime.cudaDevAttrComputeMode, runtime.getDevice()) != 0:
        raise Skip("the GPU's compute mode allows no second process")

    def call() -> tuple[str, int]:
        with tempfile.TemporaryDirectory(prefix="lockstep-kernels-") as cache:
            printed = _run(
                program, CUPY_CACHE_DIR=cache, CUPY_CACHE_IN_MEMORY="0", CUDA_CACHE_DISABLE="1"
            )
            return printed, len(list(Path(cache).glob("*.cubin")))

    def check(result: tuple[str, int]) -> None:
        printed, compiled = result
        require(printed == prints, f"the process printed {printed!r}, expected {prints!r}")
        require(compiled >= kernels, f"the process compiled {compiled} of {kernels} kernels")

    return Timed(call, check)


def _run(program: str, **variables: str) -> str:
    """The last line that a new interpreter prints. It finds the same packages as this one."""
    path = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
    process = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | path | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    require(
        process.returncode == 0,
        f"the process ended with status {process.returncode}: {process.stderr}",
    )
    return process.stdout.rstrip().rpartition("\n")[2]
