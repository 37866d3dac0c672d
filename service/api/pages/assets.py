"""Styles and scripts. A URL holds its file's digest, so a browser fetches each version once."""

import functools
import gzip
import hashlib
from importlib.resources import files

from fastapi import APIRouter, Request, Response

from service.store.repositories import NotFound

FOLDERS = (
    files("service.reports.web") / "static",
    files("service.api") / "pages/static",
    files("service.api") / "pages/static/uplot",
)
TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

router = APIRouter()


@functools.cache
def _contents() -> dict[str, bytes]:
    found = (file for folder in FOLDERS for file in folder.iterdir() if file.is_file())
    return {file.name: file.read_bytes() for file in found}


@functools.cache
def url(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256(_contents()[name]).hexdigest()[:10]}"


def compressed(request: Request, response: Response) -> Response:
    """Not middleware, which would also compress artifacts and git's packs, on the event loop."""
    response.headers.add_vary_header("Accept-Encoding")
    if "gzip" in request.headers.get("accept-encoding", ""):
        response.body = gzip.compress(response.body, 6 if len(response.body) < 2**18 else 1)
        response.headers["Content-Encoding"] = "gzip"
        response.headers["Content-Length"] = str(len(response.body))
    return response


@router.get("/static/{name}")
def static(request: Request, name: str) -> Response:
    if name not in _contents():
        raise NotFound(f"there is no file {name!r}")
    headers = {"Cache-Control": "max-age=31536000, immutable", "X-Content-Type-Options": "nosniff"}
    kind = TYPES.get(name.rpartition(".")[2], "text/plain")
    return compressed(request, Response(_contents()[name], 200, headers, kind))
