"""What a merge queue's build takes over from its pull request."""

import re

from sqlalchemy.orm import Session

from service.builds.rules import Rules
from service.store.builds import Build, Role, Trigger, jobs, newest_of_pull

QUEUED = re.compile(r"/pr-(\d{1,9})-[0-9a-f]+$")


def accepted(session: Session, build: Build) -> dict[str, str | None]:
    """Who accepted each job of the pull request, by label, so that it need not be asked again.

    Leave to go without a job is none to regress it: the queue runs it, and may find something.
    """
    queued = build.trigger == Trigger.MERGE_QUEUE and QUEUED.search(build.branch)
    reviewed = queued and newest_of_pull(session, build.repository_id, int(queued[1]))
    found = {}
    for job in jobs(session, reviewed.id) if reviewed else []:
        rules = Rules.of(job)
        settled = not rules.restored if job.uploaded else rules.restored or job.attempt
        if job.role == Role.HEAD and settled:
            found[job.label] = rules.accepted_by
    return found
