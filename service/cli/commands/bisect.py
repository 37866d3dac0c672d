"""Find the first slow commit by paired runs, here or on the runners."""

import argparse
import json
import sys
import time
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

from service.analysis import bisection
from service.analysis.bisection import Finding, Probe
from service.analysis.comparison import Verdict
from service.cli.client import Client, add_server_options
from service.cli.main import COULD_NOT_RUN, FAILED, FINE
from service.cli.options import add_backend_option, add_format_option, add_job_option
from service.errors import LockstepError
from service.reports.bisection import conclusion, probe_line
from service.reports.text import one_line

LOOK_SECONDS = 0.5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 1 if it found a slowdown, 0 if there is none, 2 if it cannot tell."
    )
    parser.add_argument("good", metavar="GOOD", help="a commit that is fast")
    parser.add_argument(
        "bad", nargs="?", metavar="BAD", help="a slow one (default: HEAD, or with --repo main)"
    )
    parser.add_argument(
        "-k",
        dest="keyword",
        default="",
        metavar="TEXT",
        help="only names that hold TEXT; of those, the surest regression is followed",
    )
    add_job_option(parser)
    add_format_option(parser, "text", "json")
    where = parser.add_mutually_exclusive_group()
    add_backend_option(where)
    where.add_argument("--repo", metavar="OWNER/REPO", help="run on the server's runners")
    add_server_options(parser)


def run(arguments: argparse.Namespace) -> int:
    name, probes, finding = (_on_runners if arguments.repo else _here)(arguments)
    if arguments.format == "json":
        answer = {"benchmark": name, "culprit": finding.culprit, **asdict(finding)}
        print(json.dumps(answer | {"probes": list(map(asdict, probes))}, indent=2))
    else:
        print(one_line(conclusion(finding, name), 5000))
    if finding.suspects:
        return FAILED
    row = finding.row
    return FINE if row and (row.verdict is Verdict.IMPROVED or not row.moved) else COULD_NOT_RUN


def _here(arguments: argparse.Namespace) -> tuple[str, list[Probe], Finding]:
    from service.analysis.verdicts import compare
    from service.cli.local_job import chosen_job
    from service.cli.progress import progress_bar
    from service.git.line import commits_between
    from service.git.repository import Repository
    from service.runners.local import prepared
    from service.runners.measure import measure
    from service.runners.processes import MachineFault

    repository = Repository.containing(Path.cwd())
    commits = commits_between(repository, arguments.good, arguments.bad or "HEAD")
    spec = chosen_job(repository, arguments.job, [])
    name, probes = "", list[Probe]()
    while not isinstance(pair := bisection.advance(commits, probes), Finding):
        sides = prepared(
            repository,
            spec,
            base=pair[0],
            head=pair[1],
            backend=arguments.backend,
            keyword=name or arguments.keyword,
        )
        try:
            with sides as request, progress_bar() as progress:
                rows = compare(measure(request, progress)).rows
        except LockstepError as error:
            if not probes or isinstance(error, MachineFault):
                raise
            probes.append(Probe(*pair, problem=str(error).partition("\n")[0]))
        else:
            name = name or bisection.to_follow(rows)
            row = next((each for each in rows if each.name == name), None)
            probes.append(bisection.probe_of(pair, name, row))
        _say(name, probes[-1])
    return name, probes, pair


def _on_runners(arguments: argparse.Namespace) -> tuple[str, list[Probe], Finding]:
    from pydantic import TypeAdapter

    client = Client(arguments)
    asked = {key: getattr(arguments, key) for key in ("good", "bad", "job", "keyword")}
    search = client.send(
        "POST", f"/api/repos/{quote(arguments.repo)}/bisections", json=asked
    ).json()
    print(f"Bisection {search['id']} goes on even if this command is stopped.", file=sys.stderr)
    name, probes = "", list[Probe]()
    while search["findings"] is None:
        time.sleep(LOOK_SECONDS)
        search = client.send("GET", f"/api/bisections/{search['id']}").json()
        for name, sent in search["probes"].items():
            for probe in TypeAdapter(list[Probe]).validate_python(sent[len(probes) :]):
                probes.append(probe)
                _say(name, probe)
    return name, probes, TypeAdapter(Finding).validate_python(search["findings"][name])


def _say(name: str, probe: Probe) -> None:
    print(one_line(f"{name}: {probe_line(probe)}", 1000), file=sys.stderr)
