"""The dashboard. Its pages only read: their buttons call the API."""

from fastapi import APIRouter

from service.api.routers import routers_in

router = APIRouter(include_in_schema=False)
for pages in routers_in(__name__):
    router.include_router(pages)
