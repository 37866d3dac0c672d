"""Write the main branch's results, or every build's samples, as CSV or JSON."""

import argparse
import sys

from service.cli.main import FINE
from service.cli.options import add_format_option
from service.errors import LockstepError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run it where the server's database is. The REST API gives the same from afar."
    parser.add_argument("repo", nargs="?", metavar="OWNER/REPO", help="default: every repository")
    parser.add_argument("--job", help="only this job's, named with its matrix cell")
    add_format_option(parser, "csv", "json")
    parser.add_argument(
        "--samples", action="store_true", help="every build's samples, pull requests' too"
    )


def run(arguments: argparse.Namespace) -> int:
    from sqlalchemy import select

    from service.builds.history import exporting
    from service.settings.server import ServerSettings
    from service.store import points, repositories
    from service.store.builds import Job
    from service.store.database import Database
    from service.store.repositories import Repo

    database = Database.open(ServerSettings.load())
    with database.read() as session:
        if arguments.repo:
            repos = [repositories.named(session, arguments.repo)]
        else:
            repos = list(session.scalars(select(Repo).order_by(Repo.folded_name)))
        jobs = {track.job for repo in repos for track in points.tracks(session, repo.id)}
        if arguments.samples:
            ours = Job.repository_id.in_([repo.id for repo in repos])
            jobs = set(session.scalars(select(Job.label).where(ours).distinct()))
    if arguments.job and arguments.job not in jobs:
        known = ", ".join(map(repr, sorted(jobs))) or "none"
        raise LockstepError(f"the job {arguments.job!r} has no history; those with one: {known}")
    sys.stdout.writelines(
        exporting.export(database, repos, arguments.job, arguments.format, arguments.samples)
    )
    return FINE
