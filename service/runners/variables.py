"""Which variables a job gets. All others, the runner's token among them, stay behind."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from service.protocol.job import JobSpec

PROGRAMS = "PATH PYTHONPATH LD_LIBRARY_PATH LANG LC_* TZ CONDA_PREFIX"
COMPILERS = "CC CXX FC CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH CMAKE_* NVCC* MAKEFLAGS"
DEVICES = "CUDA_* CUPY_* NVIDIA_* ROCM_* HIP_* OCL_ICD_* OMP_* MKL_* OPENBLAS_*"
PACKAGES = "PIP_* UV_* JULIA_PKG_SERVER *_PROXY *_proxy"
CERTIFICATES = "SSL_CERT_* *_CA_BUNDLE GIT_SSL_CAINFO JULIA_SSL_CA_ROOTS_PATH NODE_EXTRA_CA_CERTS"
FOR_EVERY_JOB = " ".join([PROGRAMS, COMPILERS, DEVICES, PACKAGES, CERTIFICATES]).split()
FOR_THE_USER = ["HOME", "USER", "TMPDIR", "SSH_AUTH_SOCK", "XDG_*", "JULIA*", "CCACHE_*", "CARGO_*"]
# These do not change what set-up builds.
NOT_OF_THE_BUILD = ["CUDA_VISIBLE_DEVICES", "TMPDIR", "SSH_AUTH_SOCK", "XDG_*", "*_CACHE_*"]

CREDENTIAL_NAME = re.compile(r"TOKEN|PASSWORD|SECRET|_KEY$|CLIENT_CERT")
URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+(?=@)")


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def inherited(patterns: Sequence[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if matches(name, [*FOR_EVERY_JOB, *patterns]) and not name.startswith("LOCKSTEP_")
    }


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if not CREDENTIAL_NAME.search(name) and not URL_CREDENTIALS.search(value)
    }


def of_job(spec: JobSpec) -> dict[str, str]:
    matrix = {"MATRIX_" + re.sub(r"\W", "_", key).upper(): v for key, v in spec.cell.items()}
    return matrix | spec.env


def compiler_caches(folder: Path) -> dict[str, str]:
    return {
        "CCACHE_DIR": str(folder / "ccache"),
        "SCCACHE_DIR": str(folder / "sccache"),
        "CUPY_CACHE_DIR": str(folder / "cupy"),
        "CUDA_CACHE_PATH": str(folder / "cuda"),
        "TRITON_CACHE_DIR": str(folder / "triton"),
    }
