"""A template as a response, with the headers that keep it safe, and errors as pages."""

import functools
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute

from service.api.access import COOKIE, Server, Who
from service.api.app import STATUSES, describe
from service.api.pages import assets
from service.builds.browsing.builds import MOST_ARTIFACTS
from service.builds.browsing.coverage import PAGE_LINES
from service.reports.web import templating
from service.store.repositories import Repo
from service.store.tokens import Scope

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


def link(path: str, /, **query: object) -> str:
    """Values that are None are left out."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return quote(path, errors="replace") + (given and f"?{given}")


def changed(request: Request, /, **query: object) -> str:
    """The request's own URL, with these values in its query."""
    return link(request.scope["path"], **dict(request.query_params) | query)


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303, {"Cache-Control": "no-store"})


@functools.cache
def _templates() -> jinja2.Environment:
    environment = templating.environment("service.api.pages")
    environment.globals.update(
        static=assets.url, link=link, MOST_ARTIFACTS=MOST_ARTIFACTS, SOURCE_LINES=PAGE_LINES
    )
    return environment


def respond(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    page = _templates().get_template(template)
    text = page.render(values, request=request, here=functools.partial(changed, request))
    kind = "image/svg+xml" if template.endswith(".svg") else "text/html"
    return assets.compressed(
        request, Response(text.encode(errors="replace"), status, HEADERS, kind)
    )


@dataclass
class Renderer:
    request: Request
    context: Server
    who: Who

    def __call__(self, template: str, repo: Repo | None = None, /, **values: Any) -> Response:
        return respond(
            self.request,
            template,
            repo=repo,
            root=repo and f"/repos/{repo.name}",
            github=f"{self.context.github().site_url}/{repo.name}"
            if repo and repo.on_github
            else None,
            user=self.who.token and self.who.token.name,
            may_write=self.who.may(Scope.WRITE, repo),
            **values,
        )


Render = Annotated[Renderer, Depends()]


class Page(APIRoute):
    """Answers with a page where the API would answer with JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            headers: Mapping[str, str] = {}
            try:
                return await handle(request)
            except HTTPException as error:
                status, detail, headers = error.status_code, error.detail, error.headers or {}
            except tuple(STATUSES) as error:
                status, detail = describe(error)
            values = {"status": status, "detail": detail, "signed_in": COOKIE in request.cookies}
            response = respond(request, "error.html", status, repo=None, **values)
            response.headers.update(headers)
            return response

        return handler
