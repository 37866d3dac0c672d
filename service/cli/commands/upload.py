"""Send results, test reports and coverage from another CI, for the same comment."""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

from service.cli.client import Client, add_server_options
from service.cli.main import FINE
from service.cli.options import add_result_options, add_threshold_option
from service.errors import LockstepError
from service.formats import bounds
from service.formats.results import MAX_BYTES
from service.git.repository import COMMIT, Repository
from service.protocol.http import Unreachable
from service.reports.text import one_line

RETRY_SECONDS = (1, 4)
SENT = "job branch pull_request target device driver unit higher_is_better threshold failed"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repo", metavar="OWNER/REPO")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="of one job, any kind")
    parser.add_argument("--job", default="bench", help="its name, with its cell (default: bench)")
    parser.add_argument("--commit", help="what was run (default: the checkout's HEAD)")
    from_ci = "(default: as Buildkite or GitHub Actions says)"
    parser.add_argument("--branch", help=f"the branch that was pushed {from_ci}")
    parser.add_argument("--pull-request", type=int, metavar="N", help=f"its number {from_ci}")
    parser.add_argument("--target", metavar="BRANCH", help=f"what it would merge into {from_ci}")
    parser.add_argument("--failed", action="store_true", help="the job's command failed")
    parser.add_argument("--device", help="the GPU's model; each has a history of its own")
    parser.add_argument("--driver", help="its version; times from two are never compared")
    add_threshold_option(parser)
    add_result_options(parser)
    add_server_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.repo.count("/") != 1:
        raise LockstepError("name the repository as OWNER/REPO, and then the files")
    files = [("file", (str(path), bounds.read_file(path, MAX_BYTES))) for path in arguments.files]
    commit = (arguments.commit or "HEAD").strip()
    if not COMMIT.fullmatch(commit):
        commit = Repository.containing(Path.cwd()).resolve(commit)
    given = {
        name: value for name in SENT.split() if (value := getattr(arguments, name)) is not None
    }
    # A CI's variables describe its own checkout, not a commit that was named by hand.
    told = {name: value for name, value in _from_ci(commit).items() if value}
    asked = (told if told.pop("commit", commit) == commit else {}) | given | {"commit": commit}

    client, path = Client(arguments), f"/api/repos/{quote(arguments.repo)}/uploads"
    for pause in (*RETRY_SECONDS, None):
        try:
            accepted = client.send("POST", path, params=asked, files=files).json()
            break
        except Unreachable:
            if pause is None:
                raise
            time.sleep(pause)
    for note in accepted["notes"]:
        print(one_line(note, 1000), file=sys.stderr)
    recorded = ", and in the main branch's history" if accepted["recorded"] else ""
    print(f"Stored as {arguments.job!r} in build {accepted['build']}{recorded}.", file=sys.stderr)
    print(accepted["build"])
    return FINE


def _from_ci(commit: str) -> dict[str, Any]:
    variables = os.environ
    if variables.get("BUILDKITE"):
        number, built = (
            variables.get("BUILDKITE_PULL_REQUEST", ""),
            variables.get("BUILDKITE_COMMIT", ""),
        )
        return {
            "commit": COMMIT.fullmatch(built) and built,  # "HEAD" in a build begun by hand
            "branch": variables.get("BUILDKITE_BRANCH"),
            "pull_request": number.isdecimal() and int(number),  # or "false"
            "target": variables.get("BUILDKITE_PULL_REQUEST_BASE_BRANCH"),
        }
    if not (variables.get("GITHUB_ACTIONS") and variables.get("GITHUB_EVENT_PATH")):
        return {}
    pull = json.loads(Path(variables["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request")
    if not pull:
        pushed = variables.get("GITHUB_REF_TYPE") == "branch" and variables.get("GITHUB_REF_NAME")
        return {"commit": variables.get("GITHUB_SHA"), "branch": pushed}
    if commit == variables.get("GITHUB_SHA") != pull["head"]["sha"]:
        raise LockstepError(
            "this checkout is not the pull request's own commit: give actions/checkout "
            "`ref: ${{ github.event.pull_request.head.sha }}`"
        )
    return {
        "commit": pull["head"]["sha"],
        "branch": pull["head"]["ref"],
        "pull_request": pull["number"],
        "target": pull["base"]["ref"],
    }
