"""A verdict on a commit: a check run for an App, a commit status for a plain token."""

import hashlib
from typing import Any, Literal

from pydantic import BaseModel

from service.github.events import Value
from service.github.marked import CUT
from service.github.rest import Rest
from service.words import clipped

State = Literal[
    "queued",
    "running",
    "action_required",  # waiting for a person, such as a fork's approval
    "success",
    "neutral",
    "skipped",
    "failure",
    "error",  # the machinery failed, not the commit
    "cancelled",
]

UNFINISHED = {"queued": "queued", "running": "in_progress"}
# A status has no neutral. Like a neutral check run, it must not block the merge.
STATUSES = {
    "queued": "pending",
    "running": "pending",
    "action_required": "pending",
    "success": "success",
    "neutral": "success",
    "skipped": "success",
    "failure": "failure",
    "error": "error",
    "cancelled": "error",
}

DESCRIPTION_LIMIT = 140
TITLE_LIMIT = 255
TEXT_BYTES = 65_535
MESSAGE_BYTES = 64_000
BATCH = 50
MAX_ANNOTATIONS = 1000  # each batch is a write, and GitHub allows 80 a minute
DIGEST_MARK = "~"


class Annotation(Value):
    path: str
    start_line: int
    end_line: int
    message: str
    level: Literal["notice", "warning", "failure"] = "warning"


class Check(Value):
    name: str  # what branch protection requires
    state: State
    title: str  # one line of plain text
    summary: str = ""  # Markdown; check runs only
    url: str | None = None
    key: str = ""  # comes back in the Rerun event
    annotations: list[Annotation] = []  # check runs only


class Run(BaseModel):
    class Output(BaseModel):
        annotations_count: int = 0

    id: int
    conclusion: str | None = None
    external_id: str | None = None
    output: Output


class Runs(BaseModel):
    check_runs: list[Run]


def key_of(external_id: str | None) -> str:
    """A run's external id is the check's key, then a digest of its annotations."""
    return (external_id or "").rsplit(DIGEST_MARK, 1)[0]


def post_status(rest: Rest, sha: str, check: Check) -> None:
    # GitHub refuses a description with characters beyond the Basic Multilingual Plane.
    title = "".join(character for character in check.title if ord(character) <= 0xFFFF)
    status = {
        "context": check.name,
        "state": STATUSES[check.state],
        "description": clipped(title, DESCRIPTION_LIMIT),
        "target_url": check.url,
    }
    rest.request("POST", f"/statuses/{sha}", status)


def keep_run(rest: Rest, app_id: int, sha: str, check: Check) -> None:
    """GitHub only ever appends annotations, so the run's count says where to go on from."""
    annotations = [_annotation(note) for note in check.annotations[:MAX_ANNOTATIONS]]
    digest = hashlib.sha256(repr(annotations).encode()).hexdigest()[:16]
    fields = _fields(check) | {"external_id": f"{check.key}{DIGEST_MARK}{digest}"}

    pages = rest.pages(Runs, f"/commits/{sha}/check-runs", check_name=check.name, app_id=app_id)
    runs = (run for page in pages for run in page.check_runs)
    run = max(runs, key=lambda run: run.id, default=None)
    if run and not _can_take(run, fields):
        run = None
    due = annotations[run.output.annotations_count if run else 0 :]
    for start in range(0, max(len(due), 1), BATCH):
        body = fields | {"output": _output(check) | {"annotations": due[start : start + BATCH]}}
        if run:
            rest.request("PATCH", f"/check-runs/{run.id}", body)
        else:
            run = rest.send(Run, "POST", "/check-runs", body | {"head_sha": sha})


def _can_take(run: Run, fields: dict[str, Any]) -> bool:
    """A run can take back neither its conclusion nor an annotation. A new one replaces it."""
    concluded_otherwise = run.conclusion not in (None, fields.get("conclusion"))
    stale = run.output.annotations_count > 0 and run.external_id != fields["external_id"]
    return not concluded_otherwise and not stale


def _fields(check: Check) -> dict[str, Any]:
    fields = {"name": check.name, "status": UNFINISHED.get(check.state, "completed")}
    if check.state not in UNFINISHED:
        fields["conclusion"] = "failure" if check.state == "error" else check.state
    if check.url:
        fields["details_url"] = check.url
    return fields


def _output(check: Check) -> dict[str, Any]:
    summary = check.summary
    if len(check.annotations) > MAX_ANNOTATIONS:
        shown = f"The first {MAX_ANNOTATIONS:,} of {len(check.annotations):,} annotations are shown"
        summary = f"{shown}.\n\n{summary}"
    return {"title": clipped(check.title, TITLE_LIMIT), "summary": _fit(summary, TEXT_BYTES)}


def _annotation(note: Annotation) -> dict[str, Any]:
    return {
        "path": note.path,
        "start_line": note.start_line,
        "end_line": note.end_line,
        "annotation_level": note.level,
        "message": _fit(note.message, MESSAGE_BYTES),
    }


def _fit(text: str, limit: int) -> str:
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return text
    return data[: limit - len(CUT.encode())].decode(errors="ignore") + CUT
