"""Finds a package's routes, so that a new module needs no entry in a list."""

import importlib
import pkgutil
from collections.abc import Iterator

from fastapi import APIRouter


def routers_in(package: str) -> Iterator[APIRouter]:
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__):
        module = importlib.import_module(f"{package}.{found.name}")
        if hasattr(module, "router"):
            yield module.router
