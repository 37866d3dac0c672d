"""What only the passing of time brings about: lost runners, and jobs that nobody can take."""

import time
from dataclasses import replace

from sqlalchemy import select, update

from service.builds import attempts, progress
from service.builds.context import Context
from service.builds.dispatch import suits
from service.pipeline.tags import lacking
from service.store import queue
from service.store.builds import Attempt, Job, jobs, lock
from service.store.database import announce
from service.store.queue import Line, Runner
from service.words import plural


def expire_leases(context: Context) -> None:
    with context.database.read() as session:
        expired = session.scalars(select(Attempt).where(Attempt.expires_at < time.time())).all()
    for attempt in expired:
        attempts.expire(context, attempt)


def review_queue(context: Context) -> None:
    with context.database.read() as session:
        lines = queue.lines(session)
        runners = queue.present_runners(session) if lines else []
    for line in lines:
        able = {runner.name for runner in runners if suits(runner, line)}
        _explain(context, line, "" if able else _obstacle(line, runners))
        if able and able.issubset(line.demand.avoid):  # there is no elsewhere to retry on
            with context.database.write() as session:
                anywhere = replace(line.demand, avoid=[]).text
                session.execute(
                    update(Job).filter_by(id=line.first_job, state="queued").values(demand=anywhere)
                )
                announce(session, queue.TOPIC)


def _explain(context: Context, line: Line, obstacle: str) -> None:
    """Says why the line's jobs wait, and gives up on those that have had no runner for too long."""
    now, text = time.time(), line.demand.text
    overdue = now - context.settings.unplaced_seconds
    affected = (
        select(Job.build_id)
        .filter_by(state="queued", repository_id=line.repository_id, demand=text)
        .where((Job.message != obstacle) | (Job.unplaced_since < overdue))
    )
    with context.database.read() as session:
        build_ids = session.scalars(affected.distinct().limit(50)).all()
    for build_id in build_ids:
        with context.database.write() as session:
            build = lock(session, build_id)
            for job in jobs(session, build_id, locked=True):
                if job.state == "queued" and job.demand == text:
                    job.message = obstacle
                    job.unplaced_since = (job.unplaced_since or now) if obstacle else None
                    if job.unplaced_since and job.unplaced_since < overdue:
                        progress.end(job, "infrastructure", obstacle)
            progress.advance(session, build)


def _obstacle(line: Line, runners: list[Runner]) -> str:
    """Names the first requirement that rules out the last runners. It names none of them."""
    demand = line.demand
    offers = [each.offer for each in runners if each.repository_id in (None, line.repository_id)]
    if not offers:
        return "no runner is connected"
    if missing := min((lacking(offer.tags, demand.tags) for offer in offers), key=len):
        return f"no runner has all of its tags; the closest lacks {', '.join(missing)}"
    offers = [offer for offer in offers if not lacking(offer.tags, demand.tags)]
    offers = [offer for offer in offers if offer.gpus >= (demand.gpus or 0)]
    if not offers:
        return f"no runner with its tags has {plural(demand.gpus or 0, 'GPU')}"
    if not demand.trusted and not any(offer.sandboxed for offer in offers):
        return "no runner that could take it has a sandbox, which untrusted code needs"
    return "every runner that could take it has failed its GPU probe"
