"""Have the server build a ref, follow the build, and print its report."""

import argparse
import json
import sys
import time
from typing import Any
from urllib.parse import quote

from service.cli.client import Client, add_server_options
from service.cli.main import COULD_NOT_RUN, FAILED, FINE
from service.cli.options import add_format_option
from service.errors import LockstepError
from service.protocol.http import Unreachable
from service.reports.text import one_line
from service.words import short

LOOK_SECONDS = 0.3
PATIENCE_SECONDS = 600  # for a server that is restarting
STATUSES = {"success": FINE, "neutral": FINE, "failure": FAILED}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repo", metavar="OWNER/REPO")
    parser.add_argument(
        "ref",
        nargs="?",
        metavar="REF",
        help="a branch, tag or commit that has been pushed, or pull/N/head (default: main branch)",
    )
    parser.add_argument(
        "--base",
        metavar="REF",
        help="compare with the merge-base with this (default: the main branch); "
        "a commit that it already holds is compared with its parent",
    )
    parser.add_argument(
        "--job", action="append", default=[], help="run only this job; may be given again"
    )
    parser.add_argument("--schedule", metavar="NAME", help="run this schedule's build now")
    add_format_option(parser, "table", "markdown", "json")
    parser.add_argument("--no-wait", action="store_true", help="print the build's id and leave")
    add_server_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.repo.count("/") != 1:
        raise LockstepError("name the repository as OWNER/REPO; `lockstep repo list` shows them")
    client = Client(arguments)
    asked = {
        "ref": arguments.ref,
        "base": arguments.base,
        "jobs": arguments.job,
        "schedule": arguments.schedule,
    }
    build = client.send("POST", f"/api/repos/{quote(arguments.repo)}/builds", json=asked).json()
    if arguments.no_wait:
        print(build["id"])
        return FINE
    against = f" against {short(build['base'])}" if build["base"] else ""
    print(f"Build {build['id']}: {short(build['head'])}{against}", file=sys.stderr)
    print(f"Its logs are at {client.url}/builds/{build['id']}", file=sys.stderr)
    path = f"/api/builds/{build['id']}"
    _follow(client, path)
    report = client.send("GET", f"{path}/report").json()
    if arguments.format == "markdown":
        print(client.send("GET", f"{path}/comment").text)
    else:
        print(json.dumps(report, indent=2) if arguments.format == "json" else _table(report))
    return STATUSES.get(report["conclusion"], COULD_NOT_RUN)


def _follow(client: Client, path: str) -> None:
    """Says what each job is doing, until the build ends."""
    said: dict[int, str] = {}
    heard = time.monotonic()
    while True:
        try:
            ended = client.send("GET", path).json()["state"] != "open"
            jobs = list(client.items(f"{path}/jobs"))
        except Unreachable:
            if time.monotonic() - heard > PATIENCE_SECONDS:
                raise
        else:
            heard = time.monotonic()
            for job in reversed(jobs):
                role = "" if job["role"] == "head" else f" [{job['role']}]"
                line = ": ".join(filter(None, [job["label"] + role, job["state"], job["message"]]))
                if said.get(job["id"]) != line:
                    said[job["id"]] = line
                    print(one_line(line), file=sys.stderr)
            if ended:
                return
        time.sleep(LOOK_SECONDS)


def _table(document: dict[str, Any]) -> str:
    from pydantic import TypeAdapter

    from service.analysis.report import Report
    from service.reports.build import as_text

    return as_text(TypeAdapter(Report).validate_python(document), colour=sys.stdout.isatty())
