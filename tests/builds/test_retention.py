import time

import pytest
from sqlalchemy import func, select, update

from service.builds import retention
from service.builds.retention import DAY
from service.store.builds import Attempt
from service.store.database import schema
from service.store.deliveries import Delivery
from service.store.files import FileChunk
from service.store.queue import Runner
from tests.support.dashboard import Scene
from tests.support.pipelines import project
from tests.support.postgres import on_both, on_postgres
from tests.support.service import until

EXPIRING = {"deliveries", "file_chunks", "files", "log_chunks", "runners"}


def age(server, days, **which):
    with server.database.write() as session:
        ended = update(Attempt).filter_by(**which).where(Attempt.finished_at.is_not(None))
        session.execute(ended.values(finished_at=time.time() - days * DAY))


def sweep(server):
    while retention.sweep(server.context, "") != retention.SWEEP_SECONDS:
        pass


def left(server, job):
    log = server.request("GET", f"/api/jobs/{job}/log").text
    return log, [each["path"] for each in server.get(f"/api/jobs/{job}/files")["items"]]


def run_job(server, ended=True):
    server.post("/api/repos/acme/kernels/builds")
    lease = server.scripted().take()
    lease.log(b"output")
    lease.upload("artifact", "wheel", b"x" * 3 * 2**20)
    if ended:
        lease.finish()
    return lease.job


@on_postgres
def test_every_result_outlives_its_log_and_files(server, repo):
    scene = Scene(server, repo)
    build = scene.pull_request(failing=["test_slow"])
    server.published()

    def results():
        with server.database.read() as session:
            tables = [t for t in schema().sorted_tables if t.name not in {*EXPIRING, "tasks"}]
            rows = {t.name: session.scalar(select(func.count()).select_from(t)) for t in tables}
        tests = [server.get(f"/api/jobs/{job['id']}/tests") for job in server.jobs(build)]
        return rows, tests, server.report(build), server.get(f"/api{scene.series}")

    before = results()
    age(server, 10_000)
    sweep(server)
    assert results() == before
    for job in server.jobs(build):
        log, files = left(server, job["id"])
        assert (log.startswith("This log passed its retention period"), files) == (True, [])
        assert server.request("GET", f"/jobs/{job['id']}/log.txt").text == log
    assert server.request("GET", "/builds/1/coverage?path=src/scan.py").is_success
    with server.database.read() as session:
        assert session.scalar(select(func.count()).select_from(FileChunk)) == 0


@pytest.mark.parametrize("logs, artifacts", [(30, 10), (10, 30), (0, 10), (10, 0)])
def test_each_period_holds_for_its_own_kind(server, repo, monkeypatch, logs, artifacts):
    server.env["LOCKSTEP_KEEP_LOGS_DAYS"] = str(logs)
    server.env["LOCKSTEP_KEEP_ARTIFACTS_DAYS"] = str(artifacts)
    monkeypatch.setattr(retention, "TURN_SECONDS", 0)  # every step is cut short, and resumed
    monkeypatch.setattr(retention, "CHUNKS_AT_ONCE", 1)
    project(server, repo)
    old, young, running = run_job(server), run_job(server), run_job(server, ended=False)
    age(server, 20, job_id=old)
    age(server, 9, job_id=young)
    sweep(server)
    log, files = left(server, old)
    assert (log == "output", files == ["wheel"]) == (logs != 10, artifacts != 10)
    assert left(server, young) == left(server, running) == ("output", ["wheel"])


def test_a_server_sweeps_by_itself(service, repo):
    project(service, repo)
    job = run_job(service)
    service.kill()
    age(service, 91)
    service.start()
    until(lambda: left(service, job)[1] == [], "the sweep")
    assert service.get(f"/api/jobs/{job}/attempts")["items"][0]["log_expired"]


@on_both
def test_old_records_go_but_not_pending_events_or_commands(server, repo):
    project(server, repo)
    server.scripted(name="gone").ask()
    server.scripted(name="here").ask()
    with server.database.write() as session:
        session.execute(update(Runner).filter_by(name="gone").values(present_until=0))
        session.add_all(
            Delivery(key=key, repository_id=1, received_at=0, due_at=1e12)
            for key in ("old/0", "pending/0", "command")
        )
        session.execute(update(Delivery).where(Delivery.key != "pending/0").values(due_at=None))
    sweep(server)
    with server.database.read() as session:
        assert set(session.scalars(select(Delivery.key))) == {"pending/0", "command"}
        assert session.scalars(select(Runner.name)).all() == ["here"]
