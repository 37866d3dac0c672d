"""`/lockstep` commands in comments."""

import re
from collections.abc import Iterator
from typing import Any

from service.github import payloads
from service.github.events import Command, Companion
from service.github.marked import MARKER_START

USAGE = """\
| Command | Does |
|---|---|
| `/lockstep run [JOB] [with OWNER/REPO#N]` | Runs every job again, or one; a downstream job can \
test a companion pull request |
| `/lockstep approve [SHA]` | Lets a fork's commit run |
| `/lockstep cancel` | Stops the build |
| `/lockstep accept [REASON]` | Lets it merge with its regressions, or without a job |"""

MAX_COMMANDS = 10  # in one comment
MAX_LINE = 500

FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})(.*)")
LINE = re.compile(r" {0,3}/lockstep(?:\s|$)", re.IGNORECASE)
# Browsers paste a pull request as its URL.
COMPANION = re.compile(
    rf"(?:https?://[^/]+/)?({payloads.REPOSITORY_NAME})(?:#|/pull/)([1-9][0-9]{{0,8}})(?:/.*)?"
)
SHA = re.compile(r"[0-9a-f]{7,64}")


def commands_in(repository: str, number: int, comment: payloads.Comment) -> list[Command]:
    """With a plain token our comments are a writer's, and quote jobs: they never command."""
    if not comment.body or not comment.user or comment.body.startswith(MARKER_START):
        return []
    lines = [line for line in _spoken(comment.body) if LINE.match(line)]
    return [
        Command(
            repository=repository,
            number=number,
            comment_id=comment.id,
            sender=comment.user.login,
            written_at=comment.created_at,
            **(_understand(line) or {"verb": "help"}),
        )
        for line in lines[:MAX_COMMANDS]
    ]


def _spoken(body: str) -> Iterator[str]:
    """The lines that are neither in a code block nor hidden in an HTML comment."""
    opened, hidden = "", False
    for line in re.split(r"\r\n?|\n", body.removeprefix("\ufeff")):
        fence = FENCE.match(line[:MAX_LINE])
        if opened:
            if fence and fence[1].startswith(opened) and not fence[2].strip():
                opened = ""
        elif fence and not hidden:
            opened = fence[1]
        else:
            if not hidden:
                yield line
            if "<!--" in line or "-->" in line:
                hidden = line.rfind("<!--") > line.rfind("-->")


def _understand(line: str) -> dict[str, Any] | None:
    words = line.split()[1:]
    if not words or len(line) > MAX_LINE:
        return None
    verb = words[0].lower()
    arguments = [word.strip("`") for word in words[1:]]
    match verb, arguments:
        case "run", [*job, keyword, target] if keyword.lower() == "with":
            if found := COMPANION.fullmatch(target):
                companion = Companion(repository=found[1], number=int(found[2]))
                return {"verb": verb, "job": " ".join(job) or None, "companion": companion}
        case "run", job if "with" not in map(str.lower, job):
            return {"verb": verb, "job": " ".join(job) or None}
        case "approve" | "cancel", []:
            return {"verb": verb}
        case "approve", [sha] if SHA.fullmatch(sha.lower()):
            return {"verb": verb, "sha": sha.lower()}
        case "accept", _:
            return {"verb": verb, "reason": " ".join(words[1:]) or None}
    return None
