import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from service.protocol.job import JobSpec
from service.store import files, queue, tasks
from service.store.builds import Attempt, Build, Job
from service.store.repositories import Repo
from tests.support.postgres import on_both


def queued(database, name, count):
    with database.write() as session:
        repo = Repo(name=name, folded_name=name, url="", on_github=False)
        session.add(repo)
        session.flush()
        build = Build(repository_id=repo.id, key="", trigger="manual", head="", trusted=True)
        session.add(build)
        session.flush()
        common = {"build_id": build.id, "repository_id": repo.id, "commit": "", "trusted": True}
        added = [Job(label=name, spec=JobSpec(name=name), **common) for _ in range(count)]
        for job in added:
            queue.enqueue(session, job)
        session.add_all(added)
    return [job.id for job in added]


def race(contender, count=8):
    start = threading.Barrier(count)

    def run(number):
        start.wait()
        return contender(number)

    with ThreadPoolExecutor(count) as pool:
        return [each for won in pool.map(run, range(count)) for each in won]


@on_both
def test_raced_jobs_are_each_leased_once(database):
    job_ids = queued(database, "a/a", 25)

    def contender(number):
        won = []
        for job_id in job_ids:
            with database.write() as session:
                if queue.lease(session, job_id, f"runner {number}", 60):
                    won.append(job_id)
        return won

    assert sorted(race(contender)) == job_ids
    with database.read() as session:
        attempts = session.execute(select(Attempt.job_id, Attempt.number)).all()
    assert sorted(attempts) == [(job_id, 1) for job_id in job_ids]


def test_repositories_take_turns(database):
    queued(database, "busy/busy", 50)
    queued(database, "quiet/quiet", 2)
    served = []
    for _ in range(6):
        with database.write() as session:
            job, _ = queue.lease(session, queue.lines(session)[0].first_job, "runner", 60)
            job.state = "passed"
            served.append(job.label[0])
    assert "".join(served) == "bqbqbb"


@on_both
def test_raced_tasks_are_each_claimed_once(database):
    with database.write() as session:
        for key in [*range(25), *range(25)]:
            tasks.request(session, "kind", key)

    claimed = race(lambda _: [int(t.key) for t in iter(lambda: tasks.claim(database, 600), None)])
    assert sorted(claimed) == list(range(25))


@on_both
def test_a_task_asked_for_while_it_runs_runs_again(database):
    def ask():
        with database.write() as session:
            tasks.request(session, "kind", "key")

    def finish(task):
        with database.write() as session:
            tasks.finish(session, task)

    ask()
    first = tasks.claim(database, 600)
    ask()
    assert tasks.claim(database, 600) is None
    finish(first)
    lapsed = tasks.claim(database, -1)
    taken_over = tasks.claim(database, -1)
    finish(lapsed)  # too late to count
    assert taken_over.claim != lapsed.claim
    finish(tasks.claim(database, 600))
    with database.read() as session:
        assert session.scalars(select(tasks.Task)).all() == []


def test_a_busy_repository_leaves_workers_for_the_others(database):
    queued(database, "busy/busy", 0), queued(database, "quiet/quiet", 0)
    for key, repository_id in enumerate([1, 1, 2]):
        with database.write() as session:
            tasks.request(session, "kind", key, repository_id)
    assert tasks.claim(database, 600, busy=[1]).repository_id == 2


def test_a_log_sent_in_overlapping_pieces_reads_back_whole(database, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 50)
    chance = random.Random(0)
    whole = chance.randbytes(3000)
    [job_id] = queued(database, "a/a", 1)
    with database.write() as session:
        queue.lease(session, job_id, "runner", 60)
        attempt = session.scalar(select(Attempt))
        while attempt.log_size < len(whole):
            start = max(0, attempt.log_size - chance.randrange(100))
            files.append_log(session, attempt, start, whole[start : start + chance.randrange(200)])
        for _ in range(100):
            start, end = sorted(chance.sample(range(3100), 2))
            assert files.read_log(session, attempt.id, start, end) == whole[start:end]
        with pytest.raises(files.LogGap, match="has 3000 bytes"):
            files.append_log(session, attempt, 3001, b"x")


@on_both
def test_a_task_that_outlives_its_claim_runs_once_more(database):
    with database.write() as session:
        tasks.request(session, "comment", "1/1")
    slow, successor = tasks.claim(database, -1), tasks.claim(database, 600)
    for task in (successor, slow):  # what the slow one sent is the older, and came last
        with database.write() as session:
            tasks.finish(session, task)
    assert tasks.claim(database, 600).key == "1/1"
