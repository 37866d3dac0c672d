"""Set, list or remove a repository's secrets. Run it beside the server."""

import argparse
import getpass
import re
import sys

from service.cli.main import FINE
from service.errors import LockstepError

MAX_BYTES = 64 * 1024


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for action, summary in {
        "set": "store the value that standard input holds, less its final line end",
        "list": "show the names, never the values",
        "remove": "forget one",
    }.items():
        each = actions.add_parser(action, help=summary)
        each.add_argument("repo", metavar="OWNER/REPO")
        if action != "list":
            each.add_argument("name", metavar="NAME", help="as a job's `secrets` key names it")


def run(arguments: argparse.Namespace) -> int:
    from service.settings.server import ServerSettings
    from service.store import repositories
    from service.store.database import Database
    from service.store.repositories import Secret

    value = _read_value(arguments.name) if arguments.action == "set" else ""
    with Database.open(ServerSettings.load()).write() as session:
        repo = repositories.named(session, arguments.repo)
        if arguments.action == "list":
            print(*(f"{name}\n" for name in repositories.secrets(session, repo.id)), sep="", end="")
        elif arguments.action == "set":
            session.merge(Secret(repository_id=repo.id, name=arguments.name, value=value))
        elif secret := session.get(Secret, (repo.id, arguments.name)):
            session.delete(secret)
        else:
            raise LockstepError(f"{repo.name} has no secret named {arguments.name!r}")
    return FINE


def _read_value(name: str) -> str:
    """Never from an argument, which other users of the machine can see."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,199}", name):
        raise LockstepError(f"{name!r} cannot name a variable: use letters, digits and _")
    if sys.stdin.isatty():
        data = getpass.getpass(f"{name}: ").encode()
    else:
        data = sys.stdin.buffer.read(MAX_BYTES + 1)
    try:
        value = data.decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        value = ""
    if not value or "\0" in value or len(data) > MAX_BYTES:
        raise LockstepError(f"a secret is UTF-8 text with no NUL, of 1 to {MAX_BYTES:,} bytes")
    return value
