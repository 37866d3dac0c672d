"""A build of any ref, on request."""

import re
import uuid
from collections.abc import Collection

from service.builds import actions, planning
from service.builds.context import Context, in_own_history
from service.store.builds import Build, Trigger
from service.store.repositories import Repo

PULL_REF = re.compile(r"(?:refs/)?pull/([1-9][0-9]{0,8})/head")


def submit(
    context: Context,
    repo: Repo,
    by: str,
    ref: str | None = None,
    base: str | None = None,
    requested: Collection[str] = (),
) -> Build:
    """A commit of the main branch is compared with its parent; any other as a pull request is."""
    pull = PULL_REF.fullmatch(ref or "")
    ref = f"refs/pull/{pull[1]}/head" if pull else ref or repo.main_branch
    mirror = context.fetch(repo, *([ref] if pull else []))
    branch = mirror.find(f"refs/heads/{ref}")  # git would prefer a tag of the same name
    head, main = branch or mirror.resolve(ref), mirror.find(repo.main_ref)
    build = Build(
        key=f"manual/{uuid.uuid4().hex}",
        trigger=Trigger.MANUAL,
        branch=ref if branch else "",
        pull_request=int(pull[1]) if pull else None,
        head=head,
        actor=by,
        trusted=in_own_history(mirror, head),
    )
    target = mirror.resolve(base) if base else main
    if target and mirror.merge_base(head, target) != head:
        build.target = base or repo.main_branch
        planning.compare_with(mirror, build, target)
    else:
        build.base = mirror.first_parent(head)
        if main and not pull and head in mirror.first_parents(main, since=build.base)[:1]:
            build.on_main, build.branch = True, repo.main_branch
    if build.base and not in_own_history(mirror, build.base):
        build.trusted = build.on_main = False
    if not build.trusted and ref == head:  # naming the SHA is an approval
        actions.approve(context, repo, head, by)
    return planning.start(context, repo, build, requested, needs_approval=not build.trusted)
