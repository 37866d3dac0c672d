"""The short form of `python -m perf.faults`, and proof that each of its checks can fail."""

from sqlalchemy import delete, select, update

from perf.faults import checks
from perf.faults.drive import Plan, drive
from perf.installation import installation
from service.store import files
from service.store.builds import Attempt, Build, Job

SHORT = Plan(builds=10, runners=3, repositories=2, lease_seconds=3, most_seconds=300)


def test_faults_lose_nothing_and_double_nothing():
    with installation(on_postgres=True) as service:
        changes, counts = drive(service, SHORT)
        assert checks.problems(service, changes) == {}
        assert len(changes) == SHORT.builds
        assert counts["Faults"] == {
            "servers killed": 3,
            "Postgres restarts": 2,
            "runners killed": 1,
        }
        assert counts["Webhooks"]["repeated"]
        assert counts["GitHub's replies"].keys() >= {"500", "403", "429", "none, to a new comment"}

        def found(check):
            return len(list(check(service, changes)))

        def spoil(statement):
            with service.database.write() as session:
                session.execute(statement)

        first, second, *_ = pulls = [change for change in changes if change.pull_request]
        first.hub.add_comment(first.pull_request, "again", service.github.login)
        second.hub.thread(second.pull_request)[0]["body"] += " (stale)"
        assert found(checks.wrong_comments) == 2

        with service.database.write() as session:
            one, other, *_ = session.scalars(select(Attempt).filter_by(ending="passed"))
            log = files.read_log(session, one.id, 0, one.log_size)
            files.append_log(session, one, one.log_size, log)
            again = {name: getattr(other, name) for name in ("job_id", "repository_id", "ending")}
            session.add(Attempt(**again, number=99, runner="", token_digest=""))
        assert found(checks.stored_twice) == 2

        spoil(delete(Build).filter_by(head=pulls[-1].head))
        assert found(checks.lost) == 1

        spoil(update(Job).filter_by(commit=first.head, role="head").values(state="running"))
        assert found(checks.stuck)

        service.processes[0].log.write_text("Traceback")
        assert found(checks.crashes) == 1
