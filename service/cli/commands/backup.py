"""Copy the server's database, of either kind, to one file. The server may be running."""

import argparse
import sys
from pathlib import Path

from service.cli.main import FINE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a new file; it will hold secrets")


def run(arguments: argparse.Namespace) -> int:
    from service.settings.server import ServerSettings
    from service.store import backups
    from service.store.database import Database

    backups.take(Database.open(ServerSettings.load()), arguments.file)
    print(f"Wrote {arguments.file} ({arguments.file.stat().st_size:,} bytes).", file=sys.stderr)
    return FINE
