"""The events that webhooks would bring, found by outbound requests alone."""

import re
import uuid
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field

from service.github import payloads
from service.github.client import Repository
from service.github.commands import commands_in
from service.github.errors import Refused
from service.github.events import (
    MERGE_QUEUE,
    Command,
    Delivery,
    Event,
    MergeGroup,
    PullAction,
    PullRequest,
    PullRequestChanged,
    Push,
)
from service.github.rest import PAGE_SIZE, Reply, list_of

Item = TypeVar("Item")

QUEUED = re.compile(rf"{MERGE_QUEUE}(?P<branch>.+)/pr-\d+-(?P<base>[0-9a-f]{{40,64}})")


class Page(BaseModel, Generic[Item]):
    etag: str | None
    items: list[Item]


class Cursor(BaseModel):
    """What the last poll saw. A page that has not changed since costs none of the rate limit."""

    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    branches: list[Page[tuple[str, str]]] = []
    tags: list[Page[tuple[str, str]]] = []
    pulls: list[Page[PullRequest]] = []
    comments_etag: str | None = None
    last_comment: int = 0

    def refs(self) -> dict[str, str]:
        listings = {"refs/heads/": self.branches, "refs/tags/": self.tags}
        return {
            prefix + name: sha
            for prefix, pages in listings.items()
            for page in pages
            for name, sha in page.items
        }

    def open_pulls(self) -> dict[int, PullRequest]:
        return {pull.number: pull for page in self.pulls for pull in page.items}


class Ref(BaseModel):
    class Commit(BaseModel):
        sha: payloads.Sha

    name: payloads.Name
    commit: Commit

    def read(self) -> tuple[str, str]:
        return self.name, self.commit.sha


def poll(
    repository: Repository, cursor: dict[str, Any] | None
) -> tuple[list[Delivery], dict[str, Any]]:
    """What happened since `cursor`, and the next cursor, as JSON. A first poll finds nothing.

    Polling again from the same cursor gives the same ids to the same events.
    """
    old = Cursor.model_validate(cursor or {})
    new = old.model_copy()
    # Comments are read first and delivered last, so a command never precedes its pull request.
    commands = _commands(repository, new, first=not cursor)
    new.pulls = _pages(repository, "/pulls", payloads.Pull, payloads.Pull.read, old.pulls)
    _list_refs(repository, new)
    if old.refs().keys() - new.refs().keys():
        _list_refs(repository, new)  # a ref can slip between two pages while another is deleted

    events: list[Event] = []
    if cursor:
        events = [*_pushes(repository, old, new), *_pulls(repository, old, new), *commands]
    deliveries = [
        Delivery(id=str(uuid.uuid5(old.id, event.model_dump_json())), events=[event])
        for event in dict.fromkeys(events)
    ]
    if events:
        new.id = uuid.uuid4()  # a branch may make the same move twice
    return deliveries, new.model_dump(mode="json")


def _page(
    repository: Repository, path: str, shape: type[Reply], etag: str | None, **query: Any
) -> Page[Reply] | None:
    """None if it has not changed."""
    response = repository.rest.request(
        "GET",
        path,
        query={"per_page": PAGE_SIZE, **query},
        headers={"If-None-Match": etag} if etag else None,
    )
    if response.status_code == 304:
        return None
    items = repository.rest.read(list_of(shape), response).root
    return Page(etag=response.headers.get("etag"), items=items)


def _pages(
    repository: Repository,
    path: str,
    shape: type[Reply],
    read: Callable[[Reply], Item],
    known: list[Page[Item]],
) -> list[Page[Item]]:
    """By number, not by link: a full last page stays unchanged when another appears behind it."""
    pages: list[Page[Item]] = []
    while not pages or len(pages[-1].items) == PAGE_SIZE:
        index = len(pages)
        etag = known[index].etag if index < len(known) else None
        if page := _page(repository, path, shape, etag, page=index + 1):
            pages.append(Page(etag=page.etag, items=[read(item) for item in page.items]))
        else:
            pages.append(known[index])
    return pages


def _list_refs(repository: Repository, cursor: Cursor) -> None:
    cursor.branches = _pages(repository, "/branches", Ref, Ref.read, cursor.branches)
    cursor.tags = _pages(repository, "/tags", Ref, Ref.read, cursor.tags)


def _commands(repository: Repository, cursor: Cursor, first: bool) -> list[Command]:
    """Those in new comments, oldest first. Moves the cursor past them."""
    seen, etag = cursor.last_comment, cursor.comments_etag
    fresh: dict[int, payloads.Comment] = {}
    for number in count(1):
        newest_first = {"sort": "created", "direction": "desc", "page": number}
        page = _page(repository, "/issues/comments", payloads.Comment, etag, **newest_first)
        if page is None:
            break
        if number == 1:
            cursor.comments_etag, etag = page.etag, None
        unseen = [comment for comment in page.items if comment.id > seen]
        fresh |= {comment.id: comment for comment in unseen}
        if first or len(unseen) < PAGE_SIZE:
            break
    cursor.last_comment = max(fresh, default=seen)
    commands = []
    for _, comment in sorted(fresh.items()):
        *_, kind, thread = comment.html_url.partition("#")[0].split("/")
        # Edited words need not be the author's.
        if kind == "pull" and comment.updated_at == comment.created_at:
            commands += commands_in(repository.name, int(thread), comment)
    return commands


def _pushes(repository: Repository, old: Cursor, new: Cursor) -> Iterator[Push | MergeGroup]:
    before, after = old.refs(), new.refs()
    for ref in sorted(before | after):
        if before.get(ref) == after.get(ref):
            continue
        if queued := QUEUED.fullmatch(ref):
            yield MergeGroup(
                repository=repository.name,
                action="checks_requested" if ref in after else "destroyed",
                ref=ref,
                sha=after.get(ref) or before[ref],
                base_branch=queued["branch"],
                base_sha=queued["base"],
            )
        else:
            yield Push(
                repository=repository.name,
                ref=ref,
                before=before.get(ref),
                sha=after.get(ref),
                sender=None,
            )


def _pulls(repository: Repository, old: Cursor, new: Cursor) -> Iterator[PullRequestChanged]:
    before, after = old.open_pulls(), new.open_pulls()
    for number in sorted(before | after):
        pull = after.get(number) or _departed(repository, before[number])
        if action := _change(before.get(number), pull):
            # The author need not be who pushed, so no sender is named.
            yield PullRequestChanged(
                repository=repository.name, action=action, pull=pull, sender=None
            )


def _departed(repository: Repository, pull: PullRequest) -> PullRequest:
    """It was closed, or slipped between two pages, or was removed as spam."""
    try:
        return repository.pull_request(pull.number)
    except Refused as refusal:
        if not refusal.missing:
            raise
        return pull.model_copy(update={"open": False})


def _change(before: PullRequest | None, after: PullRequest) -> PullAction | None:
    if before is None:
        return "opened"
    if not after.open:
        return "closed"
    if after.head_sha != before.head_sha:
        return "updated"
    if after.base_branch != before.base_branch:
        return "retargeted"
    return "ready" if before.draft and not after.draft else None
