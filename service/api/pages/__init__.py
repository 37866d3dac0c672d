"""The dashboard. Its pages only read: their buttons call the API."""

from fastapi import APIRouter

from service.api.pages import (
    assets,
    badges,
    benchmarks,
    builds,
    comparisons,
    coverage,
    repositories,
    runners,
    sign_in,
    tests,
)

router = APIRouter(include_in_schema=False)
for module in (
    assets,
    badges,
    benchmarks,
    builds,
    comparisons,
    coverage,
    repositories,
    runners,
    sign_in,
    tests,
):
    router.include_router(module.router)
