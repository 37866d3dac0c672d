"""The default probe, on a made-up driver whose card is a buffer."""

import subprocess
import sys

import pytest

from service.runners import probe
from tests.support.programs import need

DRIVER = """
#include <stdlib.h>
#include <string.h>
int cuInit() { return FAULT == 1 ? 100 : 0; }
int cuGetErrorName(int status, const char **name) { *name = "CUDA_ERROR_NO_DEVICE"; return 0; }
int cuDeviceGet() { return 0; }
int cuDevicePrimaryCtxRetain() { return 0; }
int cuCtxSetCurrent() { return 0; }
int cuMemAlloc_v2(void **at, size_t size) { *at = calloc(size, 1); return 0; }
int cuMemsetD8_v2(void *at, unsigned char v, size_t n) { memset(at, v, n - FAULT / 2); return 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
"""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (0, ""),
        (1, "cuInit: CUDA_ERROR_NO_DEVICE (100)"),
        (2, "the card's memory did not hold what was written to it"),
    ],
)
def test_it_names_the_fault(tmp_path, fault, message):
    options = ["-shared", "-fPIC", f"-DFAULT={fault}", "-o", tmp_path / "libcuda.so.1", "-xc", "-"]
    subprocess.run([need("gcc"), *options], input=DRIVER.encode(), check=True)
    command, env = [sys.executable, "-I", "-S", probe.__file__], {"LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (int(bool(fault)), message)
