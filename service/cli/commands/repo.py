"""Add, list or remove the repositories that are built. Run it beside the server."""

import argparse
import sys

from service.cli.main import FINE


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    add = actions.add_parser("add", help="add a repository, or change the given settings of one")
    add.add_argument(
        "name",
        metavar="OWNER/REPO",
        help="its name on GitHub; with --url, any name of this form. A URL or path alone will do",
    )
    add.add_argument("--url", help="a git URL or local path, for a repository that needs no GitHub")
    add.add_argument("--main-branch", metavar="NAME", help="default: the repository's own default")
    add.add_argument(
        "--poll",
        action=argparse.BooleanOptionalAction,
        help="find pushes, pull requests and commands by outbound requests, with no webhook",
    )
    add.add_argument(
        "--public",
        action=argparse.BooleanOptionalAction,
        help="with --url: let anyone read its builds. GitHub decides this for its own",
    )
    add.add_argument(
        "--allow-user",
        nargs="*",
        action="extend",
        metavar="LOGIN",
        help="people whose pushes to forks run with no approval; replaces the list",
    )
    add.add_argument(
        "--allow-source",
        nargs="*",
        action="extend",
        metavar="SOURCE",
        help="git URLs and private repositories that downstream jobs may name; replaces the list",
    )
    actions.add_parser("list", help="show the repositories and their settings")
    remove = actions.add_parser("remove", help="delete a repository's builds, history and secrets")
    remove.add_argument("name", metavar="OWNER/REPO")
    remove.add_argument("--force", action="store_true", help="even if it has builds")


def run(arguments: argparse.Namespace) -> int:
    from sqlalchemy import select

    from service.builds import registering
    from service.builds.context import Context, without_credentials
    from service.cli.columns import print_columns
    from service.store.repositories import Repo

    context = Context.open()
    if arguments.action == "add":
        repo = registering.add(
            context,
            arguments.name,
            arguments.url,
            main_branch=arguments.main_branch,
            poll=arguments.poll,
            private=None if arguments.public is None else not arguments.public,
            allowed_users=arguments.allow_user,
            allowed_sources=arguments.allow_source,
        )
        print(f"Building {repo.name}, whose main branch is {repo.main_branch}.", file=sys.stderr)
    elif arguments.action == "remove":
        registering.remove(context, arguments.name, arguments.force)
    else:
        with context.database.read() as session:
            repos = session.scalars(select(Repo).order_by(Repo.folded_name)).all()
        print_columns(
            ("Name", "Main branch", "Access", "Events", "URL", "Allowed"),
            [
                (
                    each.name,
                    each.main_branch,
                    "private" if each.private else "public",
                    "poll" if each.poll else "webhook" if each.on_github else "none",
                    without_credentials(each.url),
                    " ".join(map(without_credentials, each.allowed_users + each.allowed_sources)),
                )
                for each in repos
            ],
        )
    return FINE
