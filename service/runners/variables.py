"""Which variables a job gets. All others, the runner's token among them, stay behind."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

PROGRAMS = "PATH PYTHONPATH LD_LIBRARY_PATH LANG LC_* TZ CONDA_PREFIX"
COMPILERS = "CC CXX FC CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH CMAKE_* NVCC* MAKEFLAGS"
DEVICES = "CUDA_* CUPY_* NVIDIA_* ROCM_* HIP_* OCL_ICD_* OMP_* MKL_* OPENBLAS_*"
PACKAGES = "PIP_* UV_* JULIA_PKG_SERVER *_PROXY *_proxy"
CERTIFICATES = "SSL_CERT_* *_CA_BUNDLE GIT_SSL_CAINFO JULIA_SSL_CA_ROOTS_PATH NODE_EXTRA_CA_CERTS"
FOR_EVERY_JOB = " ".join([PROGRAMS, COMPILERS, DEVICES, PACKAGES, CERTIFICATES]).split()
FOR_THE_USER = ["HOME", "USER", "TMPDIR", "SSH_AUTH_SOCK", "XDG_*", "JULIA*", "CCACHE_*", "CARGO_*"]
SEARCH_PATHS = {"PYTHONPATH", "LD_LIBRARY_PATH"}
LEADING_TO_CODE = {*SEARCH_PATHS, "JULIA_PROJECT", "JULIA_LOAD_PATH", "CPATH", "LIBRARY_PATH"}
# Lockstep's own settings, and those that would have set-up install outside its side.
NEVER = "LOCKSTEP_* PIP_TARGET PIP_PREFIX PIP_USER PIP_PYTHON UV_PYTHON UV_SYSTEM_PYTHON"
# These do not change what set-up builds.
NOT_OF_THE_BUILD = ["*_VISIBLE_DEVICES", "TMPDIR", "SSH_AUTH_SOCK", "XDG_*", "*_CACHE_*"]

CREDENTIAL_NAME = re.compile(r"TOKEN|PASSWORD|SECRET|_KEY$|CLIENT_CERT")
URL_USER = re.compile(r"(?<=://)[^/@\s]+@")
SETS_CREDENTIALS = re.compile(rf"{URL_USER.pattern}|client[-_]cert", re.IGNORECASE)


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def inherited(patterns: Sequence[str]) -> dict[str, str]:
    found = {
        name: value
        for name, value in os.environ.items()
        if matches(name, [*FOR_EVERY_JOB, *patterns]) and not matches(name, NEVER.split())
    }
    for name in found.keys() & SEARCH_PATHS:  # a job works in another folder
        entries = filter(None, found[name].split(os.pathsep))
        found[name] = os.pathsep.join(str(Path(entry).resolve()) for entry in entries)
    return found


def credentials(variables: Mapping[str, str]) -> list[str]:
    """Such as the password in a private index's URL."""
    named = [value for name, value in variables.items() if CREDENTIAL_NAME.search(name)]
    users = URL_USER.findall(" ".join(variables.values()))
    return named + [user.removesuffix("@").rpartition(":")[2] for user in users]


def holds_credentials(configuration: Path) -> bool:
    return bool(SETS_CREDENTIALS.search(configuration.read_text(errors="replace")))


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if not CREDENTIAL_NAME.search(name) and not URL_USER.search(value)
    }


def compiler_caches(folder: Path) -> dict[str, str]:
    return {
        "CCACHE_DIR": str(folder / "ccache"),
        "SCCACHE_DIR": str(folder / "sccache"),
        "CUPY_CACHE_DIR": str(folder / "cupy"),
        "CUDA_CACHE_PATH": str(folder / "cuda"),
        "TRITON_CACHE_DIR": str(folder / "triton"),
    }
