"""Create, list or revoke access tokens. Run it beside the server."""

import argparse

from service.cli.main import FINE
from service.errors import LockstepError
from service.words import moment

SCOPES = ("runner", "upload", "read", "write", "metrics", "admin")


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    create = actions.add_parser("create", help="print a new token; it cannot be shown again")
    create.add_argument("name", nargs="?", help="who or what it is for (default: its scope)")
    create.add_argument(
        "--scope",
        choices=SCOPES,
        type=str.lower,
        required=True,
        help="runner leases jobs; upload sends results; read sees private repositories; write adds "
        "upload, submit, re-run, cancel, approve and accept; metrics reads /metrics; admin adds "
        "that and the operator's routes to write",
    )
    create.add_argument("--repo", metavar="OWNER/REPO", help="hold it to one repository")
    actions.add_parser("list", help="show each token's id, name, scope and repository")
    revoke = actions.add_parser("revoke", help="end a token at once")
    revoke.add_argument("token", metavar="ID|NAME")


def run(arguments: argparse.Namespace) -> int:
    from sqlalchemy import select

    from service.cli.columns import print_columns
    from service.settings.server import ServerSettings
    from service.store import repositories, tokens
    from service.store.database import Database
    from service.store.repositories import Repo
    from service.store.tokens import Scope, Token

    database = Database.open(ServerSettings.load())
    if arguments.action == "create":
        if arguments.repo and arguments.scope == Scope.METRICS:
            raise LockstepError("metrics are of the whole server; leave out --repo")
        with database.write() as session:
            repo = repositories.named(session, arguments.repo) if arguments.repo else None
            name = arguments.name or arguments.scope
            token = tokens.create(session, name, Scope(arguments.scope), repo)
        print(token)
        return FINE
    with database.write() as session:
        known = session.execute(select(Token, Repo.name).outerjoin(Repo).order_by(Token.id)).all()
        if arguments.action == "list":
            print_columns(
                ("Id", "Name", "Scope", "Repository", "Created"),
                [
                    (t.id, t.name, t.scope, held_to or "all", _day(t.created_at))
                    for t, held_to in known
                ],
            )
            return FINE
        named = [each for each, _ in known if arguments.token in (str(each.id), each.name)]
        if len(named) != 1:
            problem = "several tokens answer" if named else "no token answers"
            raise LockstepError(f"{problem} to {arguments.token!r}; `token list` shows their ids")
        session.delete(named[0])
    return FINE


def _day(seconds: float) -> str:
    return moment(seconds, "%Y-%m-%d")
