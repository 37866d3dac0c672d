"""GitHub's REST API, as far as Lockstep uses it, with its permissions, paging and limits."""

import re
import secrets
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import urlencode

from tests.support.standin.deliveries import timestamp
from tests.support.standin.hub import user

LEVELS = [None, "read", "write"]
REPOSITORY = r"/repos/(?P<name>[^/]+/[^/]+)"
ROUTES = []


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.reply = status, {"message": message}, headers or {}


@dataclass
class Grant:
    """What a token stands for."""

    login: str
    permissions: dict
    repositories: list | None = None  # None: all
    installation: int | None = None
    expires: float = float("inf")

    def allows(self, hub, permission, level):
        covered = self.repositories is None or hub.name in self.repositories
        installed = self.installation in (None, hub.installation)
        held = LEVELS.index(self.permissions.get(permission))
        return covered and installed and held >= LEVELS.index(level)


@dataclass
class Request:
    standin: object
    method: str
    path: str
    query: dict
    body: object
    token: str | None
    grant: Grant | None = None
    reply_headers: dict = field(default_factory=dict)

    def page(self, items, key="page"):
        size = min(int(self.query.get("per_page", 30)), self.standin.page_limit)
        number = int(self.query.get(key, 1))
        if len(items) > number * size:
            query = urlencode(self.query | {key: number + 1})
            link = f"{self.standin.links_to}/api/v3{self.path}?{query}"
            self.reply_headers["Link"] = f'<{link}>; rel="next"'
        return items[(number - 1) * size : number * size]


def route(method, pattern, needs, status=200):
    """`needs` is "app" for its JWT, "user", "nothing", or a permission in a repository."""

    def register(function):
        ROUTES.append((method, re.compile(pattern), needs, status, function))
        return function

    return register


def answer(request):
    for method, pattern, needs, status, function in ROUTES:
        if method == request.method and (match := pattern.fullmatch(request.path)):
            _authenticate(request, needs)
            values = list(match.groups())
            if "name" in pattern.groupindex:
                values[0] = _repository(request, match["name"], needs)
            return status, function(request, *values), request.reply_headers
    raise Refusal(404, "Not Found")


def _authenticate(request, needs):
    if needs == "app":
        _check_jwt(request)
    elif request.token:
        request.grant = request.standin.grant_of(request.token)
        if not request.grant:
            raise Refusal(401, "Bad credentials")
    elif needs == "user" or (request.method != "GET" and needs != "nothing"):
        raise Refusal(401, "Requires authentication")


def _check_jwt(request):
    import jwt

    standin = request.standin
    try:
        claims = jwt.decode(
            request.token or "",
            standin.public_key,
            ["RS256"],
            issuer=str(standin.app_id),
            options={"require": ["iat", "exp"]},
        )
    except jwt.InvalidTokenError:
        raise Refusal(401, "A JSON web token could not be decoded") from None
    if claims["exp"] > time.time() + 600:
        raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")


def _repository(request, name, needs):
    standin, grant = request.standin, request.grant
    hub = _found(standin.repositories.get(name.lower()))
    if hub.name.lower() != name.lower():
        path = request.path.replace(name, hub.name, 1)
        moved = f"{standin.links_to}/api/v3{path}?{urlencode(request.query)}"
        raise Refusal(301 if request.method == "GET" else 307, "Moved", {"Location": moved})
    level = "read" if request.method == "GET" else "write"
    if needs == "app" or (grant and grant.allows(hub, needs, level)):
        return hub
    if hub.private and not (grant and grant.allows(hub, "metadata", "read")):
        raise Refusal(404, "Not Found")
    if level == "read" and not hub.private:
        return hub
    accepted = {"X-Accepted-GitHub-Permissions": f"{needs}={level}"}
    raise Refusal(403, "Resource not accessible", accepted)


def _found(thing):
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing


def _within(text, limit, what):
    if len(text or "") > limit:
        raise Refusal(422, f"{what} is too long (maximum is {limit})")


def _in_state(request, things):
    state = request.query.get("state", "open")
    chosen = sorted((t for t in things if state in ("all", t["state"])), key=lambda t: t["number"])
    return chosen if request.query.get("direction") == "asc" else chosen[::-1]


@route("GET", "/app", "app")
def app(request):
    standin = request.standin
    page = f"{standin.url}/github-apps/{standin.slug}"
    return {"id": standin.app_id, "slug": standin.slug, "html_url": page}


@route("GET", REPOSITORY + "/installation", "app")
def installation(request, hub):
    return {"id": _found(hub.installation)}


@route("POST", r"/app/installations/(\d+)/access_tokens", "app", 201)
def installation_token(request, number):
    standin, asked = request.standin, request.body or {}
    hubs = {hub for hub in standin.repositories.values() if hub.installation == int(number)}
    names = {hub.name.partition("/")[2].lower(): hub.name for hub in _found(hubs or None)}
    wanted = [name.lower() for name in asked.get("repositories", names)]
    if not set(wanted) <= names.keys():
        raise Refusal(422, "There is at least one repository that does not exist")
    permissions = asked.get("permissions", standin.app_permissions) | {"metadata": "read"}
    for name, level in permissions.items():
        if LEVELS.index(level) > LEVELS.index(standin.app_permissions.get(name)):
            raise Refusal(422, "The permissions requested are not granted to this installation.")
    token = f"ghs_{standin.app_id}_{secrets.token_urlsafe(90)}"
    expires = time.time() + standin.token_seconds
    repositories = [names[name] for name in wanted]
    standin.grants[token] = Grant(
        standin.app_login, permissions, repositories, int(number), expires
    )
    return {"token": token, "expires_at": timestamp(datetime.fromtimestamp(expires, UTC))}


@route("GET", "/app/hook/deliveries", "app")
def deliveries(request):
    return request.page(request.standin.attempts[::-1], "cursor")


@route("POST", r"/app/hook/deliveries/(\d+)/attempts", "app", 202)
def redeliver(request, number):
    standin = request.standin
    attempt = _found(next((a for a in standin.attempts if a["id"] == int(number)), None))
    delivery, url = standin.sent[attempt["guid"]]
    standin.redelivered.append(delivery.id)
    threading.Thread(target=delivery.send, args=[url], daemon=True).start()
    return {}


@route("POST", "/app-manifests/([^/]+)/conversions", "nothing", 201)
def convert_manifest(request, code):
    standin = request.standin
    manifest = _found(standin.manifests.pop(code, None))
    standin.app_permissions = manifest["default_permissions"]
    return app(request) | {
        "pem": standin.private_key,
        "webhook_secret": standin.secret if "hook_attributes" in manifest else None,
        "client_id": standin.client_id,
        "client_secret": standin.client_secret,
    }


@route("GET", "/user", "user")
def who(request):
    if request.grant.installation:
        raise Refusal(403, "Resource not accessible by integration")
    return user(request.grant.login)


@route("GET", REPOSITORY, "metadata")
def repository(request, hub):
    return hub.describe()


@route("GET", REPOSITORY + "/collaborators/([^/]+)/permission", "metadata")
def permission(request, hub, login):
    if login.endswith("[bot]"):
        raise Refusal(404, f"{login} is not a user")
    return {"permission": hub.permissions.get(login, "none" if hub.private else "read")}


@route("GET", REPOSITORY + "/(branches|tags)", "contents")
def refs(request, hub, kind):
    named = hub.refs("refs/heads/" if kind == "branches" else "refs/tags/")
    return request.page([{"name": name, "commit": {"sha": sha}} for name, sha in named.items()])


@route("GET", REPOSITORY + "/pulls", "pull_requests")
def pulls(request, hub):
    return request.page(_in_state(request, hub.pulls.values()))


@route("GET", REPOSITORY + r"/pulls/(\d+)", "pull_requests")
def pull(request, hub, number):
    return _found(hub.pulls.get(int(number)))


@route("GET", REPOSITORY + r"/commits/(\w+)/pulls", "pull_requests")
def pulls_of_commit(request, hub, sha):
    holding = [p for p in hub.pulls.values() if sha in (p["head"]["sha"], p["merge_commit_sha"])]
    return request.page(holding)


@route("GET", REPOSITORY + "/issues/comments", "issues")
def all_comments(request, hub):
    comments = list(hub.all_comments.values())
    descending = "sort" in request.query and request.query.get("direction") == "desc"
    return request.page(comments[::-1] if descending else comments)


@route("GET", REPOSITORY + r"/issues/(\d+)/comments", "issues")
def comments(request, hub, number):
    _found((hub.pulls | hub.issues).get(int(number)))
    return request.page(hub.thread(int(number)))


@route("POST", REPOSITORY + r"/issues/(\d+)/comments", "issues", 201)
def add_comment(request, hub, number):
    _found((hub.pulls | hub.issues).get(int(number)))
    _within(request.body["body"], 65_536, "Body")
    return hub.add_comment(int(number), request.body["body"], request.grant.login)


@route("PATCH", REPOSITORY + r"/issues/comments/(\d+)", "issues")
def edit_comment(request, hub, number):
    comment = _found(hub.all_comments.get(int(number)))
    _within(request.body["body"], 65_536, "Body")
    comment.update(body=request.body["body"], updated_at=timestamp())
    return comment


@route("DELETE", REPOSITORY + r"/issues/comments/(\d+)", "issues", 204)
def delete_comment(request, hub, number):
    _found(hub.all_comments.pop(int(number), None))


@route("POST", REPOSITORY + r"/issues/comments/(\d+)/reactions", "issues", 201)
def react(request, hub, number):
    _found(hub.all_comments.get(int(number)))
    if (reaction := (int(number), request.body["content"])) not in hub.reactions:
        hub.reactions.append(reaction)
    return request.body


@route("GET", REPOSITORY + "/issues", "issues")
def issues(request, hub):
    found = _in_state(request, map(hub.as_issue, hub.pulls | hub.issues))
    creator = request.query.get("creator")
    return request.page([issue for issue in found if creator in (None, issue["user"]["login"])])


@route("POST", REPOSITORY + "/issues", "issues", 201)
def add_issue(request, hub):
    _check_issue(request.body)
    return hub.add_issue(request.body["title"], request.body.get("body"), request.grant.login)


@route("PATCH", REPOSITORY + r"/issues/(\d+)", "issues")
def edit_issue(request, hub, number):
    _check_issue(request.body)
    _found(hub.issues.get(int(number))).update(request.body)
    return hub.issues[int(number)]


def _check_issue(issue):
    _within(issue.get("title"), 256, "Title")
    _within(issue.get("body"), 65_536, "Body")


@route("POST", REPOSITORY + r"/statuses/(\w+)", "statuses", 201)
def add_status(request, hub, sha):
    description = request.body.get("description") or ""
    _within(description, 140, "Description")
    if max(description, default="") > "\uffff":
        raise Refusal(422, "Description doesn't accept 4-byte Unicode")
    hub.statuses.append(request.body | {"sha": sha})
    return hub.statuses[-1]


@route("GET", REPOSITORY + r"/commits/(\w+)/check-runs", "checks")
def check_runs(request, hub, sha):
    latest = {run["name"]: run for run in hub.check_runs if run["head_sha"] == sha}
    runs = [run for name, run in latest.items() if request.query.get("check_name") in (None, name)]
    return {"total_count": len(runs), "check_runs": request.page(runs)}


@route("POST", REPOSITORY + "/check-runs", "checks", 201)
def add_check_run(request, hub):
    run = {"id": next(request.standin.ids), "status": "queued", "conclusion": None}
    hub.check_runs.append(_change_run(run | {"annotations": []}, request.body))
    return hub.check_runs[-1]


@route("PATCH", REPOSITORY + r"/check-runs/(\d+)", "checks")
def edit_check_run(request, hub, number):
    run = _found(next((run for run in hub.check_runs if run["id"] == int(number)), None))
    return _change_run(run, request.body)


def _change_run(run, changes):
    output = dict(changes.get("output", {}))
    added = output.pop("annotations", [])
    _within(added, 50, "annotations")
    _within(output.get("summary", "").encode(), 65_535, "summary, in bytes,")
    settled = {key: run[key] for key in ("status", "conclusion") if run["conclusion"]}
    run["annotations"] += added
    run.update(changes | settled, output=output | {"annotations_count": len(run["annotations"])})
    return run
