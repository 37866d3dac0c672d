"""A build of any ref, on request."""

import re
import uuid
from collections.abc import Collection

from service.builds import actions, planning
from service.builds.context import Context, in_own_history
from service.git.mirror import Mirror
from service.github.events import pull_ref
from service.store.builds import Build, Trigger
from service.store.repositories import Repo

PULL_REF = re.compile(r"(?:refs/)?pull/([1-9][0-9]{0,8})/head")


def fetch_ref(context: Context, repo: Repo, ref: str) -> tuple[Mirror, str, int | None]:
    """The mirror, the ref as it is named there, and the pull request whose head it is."""
    if not (pull := PULL_REF.fullmatch(ref)):
        return context.fetch(repo), ref, None
    number = int(pull[1])
    return context.fetch(repo, pull_ref(number)), pull_ref(number), number


def submit(
    context: Context,
    repo: Repo,
    by: str,
    ref: str | None = None,
    base: str | None = None,
    requested: Collection[str] = (),
) -> Build:
    """A commit of the main branch is compared with its parent; any other as a pull request is."""
    mirror, ref, pull = fetch_ref(context, repo, ref or repo.main_branch)
    branch = mirror.find(f"refs/heads/{ref}")  # git would prefer a tag of the same name
    head, main = branch or mirror.resolve(ref), mirror.find(repo.main_ref)
    build = Build(
        key=f"manual/{uuid.uuid4().hex}",
        trigger=Trigger.MANUAL,
        branch=ref if branch else "",
        pull_request=pull,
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
