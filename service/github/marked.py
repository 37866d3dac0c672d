"""Comments and issues that Lockstep keeps current, and finds again by a hidden marker."""

from contextlib import suppress
from typing import TypeVar
from urllib.parse import quote

from service.github.errors import Refused
from service.github.payloads import Comment, Issue
from service.github.rest import Rest

MARKER_START = "<!-- lockstep:"
BODY_LIMIT = 65_536
TITLE_LIMIT = 256
CUT = "\n\n… (cut to fit GitHub's limit)"

Written = TypeVar("Written", Comment, Issue)


def keep_comment(
    rest: Rest, author: str, number: int, key: str, text: str, known_id: int | None
) -> int:
    body = _marked(key, text)
    # A post whose reply never came may have arrived, even after the post that replaced it.
    path = f"/issues/{number}/comments"
    ours = [comment for comment in rest.items(Comment, path) if _is_ours(comment, author, key)]
    for extra in ours[1:]:
        with suppress(Refused):
            rest.request("DELETE", f"/issues/comments/{extra.id}")
    if ours and ours[0].body == body:
        return ours[0].id
    existing = ours[0].id if ours else known_id  # a listing can lag behind a post
    if existing is not None:
        try:
            return rest.send(Comment, "PATCH", f"/issues/comments/{existing}", {"body": body}).id
        except Refused as refusal:
            if ours and not refusal.missing:  # else it is deleted, or an earlier account's
                raise
    return rest.send(Comment, "POST", path, {"body": body}).id


def keep_issue(rest: Rest, author: str, key: str, title: str, text: str) -> int:
    wanted = {"title": title[:TITLE_LIMIT], "body": _marked(key, text)}
    ours = _open_issues(rest, author, key)
    if not ours:
        return rest.send(Issue, "POST", "/issues", wanted).number
    if wanted != {"title": ours[0].title, "body": ours[0].body}:
        rest.request("PATCH", f"/issues/{ours[0].number}", wanted)
    return ours[0].number


def close_issue(rest: Rest, author: str, key: str, text: str) -> None:
    for issue in _open_issues(rest, author, key):
        keep_comment(rest, author, issue.number, "closing", text, None)
        closed = {"state": "closed", "state_reason": "completed"}
        rest.request("PATCH", f"/issues/{issue.number}", closed)


def _open_issues(rest: Rest, author: str, key: str) -> list[Issue]:
    issues = rest.items(Issue, "/issues", state="open", creator=author, direction="asc")
    return [i for i in issues if i.pull_request is None and _is_ours(i, author, key)]


def _is_ours(written: Written, author: str, key: str) -> bool:
    """Anyone can paste the marker, and a quoted reply carries it further in."""
    by_us = written.user is not None and written.user.login == author
    return by_us and (written.body or "").startswith(_marker(key))


def _marker(key: str) -> str:
    return f"{MARKER_START}{quote(key)} -->"


def _marked(key: str, text: str) -> str:
    body = f"{_marker(key)}\n{text}".rstrip()
    return body if len(body) <= BODY_LIMIT else body[: BODY_LIMIT - len(CUT)] + CUT
