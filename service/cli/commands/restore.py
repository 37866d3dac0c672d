"""Fill an empty database from a backup, or move a SQLite database to Postgres."""

import argparse
import sys
from pathlib import Path

from service.cli.main import FINE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="from `lockstep backup`, or a stopped server's lockstep.db",
    )


def run(arguments: argparse.Namespace) -> int:
    from service.settings.server import ServerSettings
    from service.store import backups
    from service.store.database import Database

    settings = ServerSettings.load()
    database = Database.open(settings)
    backups.restore(arguments.file, database, settings.data_dir)
    where = database.url.database if database.is_sqlite else "Postgres"
    print(f"Restored {arguments.file} to {where}.", file=sys.stderr)
    return FINE
