"""From a webhook's HTTP request to events."""

import hmac
import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel, Field, ValidationError

from service.github import events, payloads
from service.github.checks import key_of
from service.github.commands import commands_in
from service.github.errors import BadSignature, Malformed
from service.github.events import Delivery, Event
from service.github.payloads import Name, Named, Sha, User

MAX_BODY = 25 * 2**20  # GitHub sends nothing larger

PULL_ACTIONS: dict[str, events.PullAction] = {
    "opened": "opened",
    "synchronize": "updated",
    "reopened": "reopened",
    "ready_for_review": "ready",
    "closed": "closed",
}


def receive(headers: Mapping[str, str], body: bytes, secret: str | None) -> Delivery:
    """Raises BadSignature or Malformed. Nothing is parsed before the signature holds."""
    headers = {name.lower(): value for name, value in headers.items()}
    _verify(body, headers.get("x-hub-signature-256"), secret)
    name = _header(headers, "X-GitHub-Event")
    return Delivery(
        id=_header(headers, "X-GitHub-Delivery"),
        events=parse(name, _json(headers.get("content-type", ""), body)),
    )


def parse(name: str, payload: bytes) -> list[Event]:
    if name not in PAYLOADS:
        return []
    try:
        return PAYLOADS[name].model_validate_json(payload).events()
    except ValidationError as error:
        raise Malformed(f"the {name} payload is malformed: {payloads.explain(error)}") from None


def _verify(body: bytes, signature: str | None, secret: str | None) -> None:
    if not secret:
        raise BadSignature("this server has no webhook secret, so it refuses every delivery")
    if not signature:
        raise BadSignature("there is no X-Hub-Signature-256 header: give the webhook its secret")
    expected = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    if not (signature.isascii() and hmac.compare_digest(signature, expected)):
        raise BadSignature("the signature is wrong: GitHub and this server need the same secret")


def _header(headers: Mapping[str, str], name: str) -> str:
    value = headers.get(name.lower(), "")
    if not re.fullmatch(r"[!-~]{1,64}", value):
        raise Malformed(f"the {name} header must hold 1 to 64 visible characters")
    return value


def _json(content_type: str, body: bytes) -> bytes:
    match content_type.partition(";")[0].strip().lower():
        case "application/json":
            return body
        case "application/x-www-form-urlencoded":
            if field := re.search(rb"(?:^|&)payload=([^&]*)", body):
                return unquote_to_bytes(field[1].replace(b"+", b" "))
            raise Malformed("the form has no payload field; send JSON as application/json")
    raise Malformed(
        "the Content-Type must be application/json or application/x-www-form-urlencoded"
    )


class Payload(BaseModel):
    @abstractmethod
    def events(self) -> list[Event]: ...


class PushPayload(Payload):
    class Commit(BaseModel):
        id: Sha

    repository: Named
    ref: Annotated[Name, Field(pattern=r"^refs/[^\x00-\x20\x7f]+$")]
    before: Sha
    after: Sha  # for an annotated tag, the tag object
    head_commit: Commit | None = None
    sender: User | None = None

    def events(self) -> list[Event]:
        queued = self.ref.startswith(events.MERGE_QUEUE)
        if queued or not self.ref.startswith(("refs/heads/", "refs/tags/")):
            return []
        tagged = self.head_commit if self.ref.startswith("refs/tags/") else None
        sha = tagged.id if tagged else self.after
        return [
            events.Push(
                repository=self.repository.full_name,
                ref=self.ref,
                before=self.before if self.before.strip("0") else None,
                sha=sha if self.after.strip("0") else None,
                sender=self.sender.login if self.sender else None,
            )
        ]


class Action(Payload):
    """Something that someone did in a repository."""

    action: str
    repository: Named
    sender: User


class PullPayload(Action):
    pull_request: payloads.Pull
    changes: dict[str, object] = {}

    def events(self) -> list[Event]:
        action = PULL_ACTIONS.get(self.action)
        if self.action == "edited" and "base" in self.changes:
            action = "retargeted"
        if action is None:
            return []
        return [
            events.PullRequestChanged(
                repository=self.repository.full_name,
                action=action,
                pull=self.pull_request.read(),
                sender=self.sender.login,
            )
        ]


class CommentPayload(Action):
    issue: payloads.Issue
    comment: payloads.Comment

    def events(self) -> list[Event]:
        # An edit would repeat the command, and need not be the author's.
        if self.action != "created" or self.issue.pull_request is None:
            return []
        return [*commands_in(self.repository.full_name, self.issue.number, self.comment)]


class Checked(BaseModel):
    head_sha: Sha
    name: payloads.Prose | None = None
    external_id: payloads.Prose | None = None


class CheckRunPayload(Action):
    check_run: Checked

    def events(self) -> list[Event]:
        return _rerun(self, self.check_run)


class CheckSuitePayload(Action):
    check_suite: Checked

    def events(self) -> list[Event]:
        return _rerun(self, self.check_suite)


def _rerun(payload: Action, checked: Checked) -> list[Event]:
    if payload.action != "rerequested":
        return []
    return [
        events.Rerun(
            repository=payload.repository.full_name,
            sha=checked.head_sha,
            name=checked.name,
            key=key_of(checked.external_id) or None,
            sender=payload.sender.login,
        )
    ]


class MergeGroupPayload(Payload):
    class Group(BaseModel):
        head_ref: Name
        head_sha: Sha
        base_ref: Name
        base_sha: Sha

    action: str
    repository: Named
    merge_group: Group

    def events(self) -> list[Event]:
        if self.action not in ("checks_requested", "destroyed"):
            return []
        return [
            events.MergeGroup(
                repository=self.repository.full_name,
                action=self.action,
                ref=self.merge_group.head_ref,
                sha=self.merge_group.head_sha,
                base_branch=self.merge_group.base_ref.removeprefix("refs/heads/"),
                base_sha=self.merge_group.base_sha,
            )
        ]


class PingPayload(Payload):
    repository: Named | None = None

    def events(self) -> list[Event]:
        return [events.Ping(repository=self.repository.full_name if self.repository else None)]


PAYLOADS: dict[str, type[Payload]] = {
    "push": PushPayload,
    "pull_request": PullPayload,
    "issue_comment": CommentPayload,
    "check_run": CheckRunPayload,
    "check_suite": CheckSuitePayload,
    "merge_group": MergeGroupPayload,
    "ping": PingPayload,
}
