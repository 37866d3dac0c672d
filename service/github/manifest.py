"""Creating the GitHub App from a manifest: a form that the browser posts, and a code in return."""

import json
from urllib.parse import quote, urlencode, urlsplit

from pydantic import BaseModel, Field

from service.github.client import GitHub
from service.github.errors import Refused, Unavailable
from service.github.events import Value

PERMISSIONS = {
    "checks": "write",
    "contents": "read",
    "issues": "write",
    "merge_queues": "read",
    "metadata": "read",
    "pull_requests": "write",
}
EVENTS = ["check_run", "check_suite", "issue_comment", "merge_group", "pull_request", "push"]
NAME_LIMIT = 34


class Form(Value):
    """The browser must POST `manifest`, in a field of that name, to `action`."""

    action: str
    manifest: str


class CreatedApp(BaseModel):
    id: int
    slug: str
    html_url: str
    pem: str = Field(repr=False)
    webhook_secret: str | None = Field(repr=False)
    client_id: str
    client_secret: str = Field(repr=False)

    @property
    def install_url(self) -> str:
        return f"{self.html_url}/installations/new"


def form(
    github: GitHub,
    *,
    public_url: str,
    webhook_url: str | None,
    redirect_url: str,
    sign_in_url: str,
    state: str,
    organization: str | None = None,
) -> Form:
    """GitHub sends the browser to `redirect_url` with `code`, and `state` for checking.

    With no `webhook_url`, for a server that polls, the App sends nothing.
    """
    manifest = {
        "name": f"Lockstep {urlsplit(public_url).hostname}"[:NAME_LIMIT],  # editable on GitHub
        "url": public_url,
        "redirect_url": redirect_url,
        "callback_urls": [sign_in_url],
        "public": False,
        "default_permissions": PERMISSIONS,
    }
    if webhook_url:
        manifest |= {"hook_attributes": {"url": webhook_url}, "default_events": EVENTS}
    owner = f"/organizations/{quote(organization, safe='')}" if organization else ""
    return Form(
        action=f"{github.site_url}{owner}/settings/apps/new?{urlencode({'state': state})}",
        manifest=json.dumps(manifest),
    )


def convert(github: GitHub, code: str) -> CreatedApp:
    """Works once: store the result before anything else."""
    path = f"/app-manifests/{quote(code, safe='')}/conversions"
    try:
        return github.as_user(None).send(CreatedApp, "POST", path)
    except Unavailable as outage:  # the code is as good as the App's key, so it stays out of logs
        raise Unavailable(str(outage).replace(code, "CODE"), outage.retry_at) from None
    except Refused as refusal:
        problem = "GitHub refused the App's code, which works once and for an hour: start again"
        raise Refused(problem, refusal.status) from None
