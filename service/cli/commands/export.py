"""Write results, steps, jobs, verdicts, samples, tests or coverage as CSV or JSON."""

import argparse
import sys
from typing import get_args

from service.cli.main import FINE
from service.cli.options import add_format_option
from service.protocol.export import ExportFormat, ExportTable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run it where the server's database is. The REST API gives the same from afar."
    parser.add_argument("repo", nargs="?", metavar="OWNER/REPO", help="default: every repository")
    parser.add_argument(
        "--table",
        choices=get_args(ExportTable),
        type=str.lower,
        default="history",
        help="what to write (default: %(default)s)",
    )
    parser.add_argument("--job", help="only this job's, named with its matrix cell")
    add_format_option(parser, *get_args(ExportFormat))


def run(arguments: argparse.Namespace) -> int:
    from sqlalchemy import select

    from service.builds import exporting
    from service.builds.context import Context
    from service.store import repositories
    from service.store.repositories import Repo

    context = Context.open()
    with context.database.read() as session:
        if arguments.repo:
            repos = [repositories.named(session, arguments.repo)]
        else:
            repos = list(session.scalars(select(Repo).order_by(Repo.folded_name)))
    pieces = exporting.export(context, repos, arguments.table, arguments.job, arguments.format)
    sys.stdout.buffer.writelines(pieces)
    return FINE
