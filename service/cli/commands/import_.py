"""Load github-action-benchmark's data.js as a job's history."""

import argparse
import gc
import sys
from pathlib import Path

from service.cli.main import FINE
from service.cli.options import add_result_options
from service.errors import LockstepError
from service.reports.text import one_line
from service.words import plural


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run it where the server's database is. It is safe to repeat."
    parser.add_argument("repo", metavar="OWNER/REPO")
    parser.add_argument("file", type=Path, metavar="FILE", help="data.js, from the gh-pages branch")
    parser.add_argument(
        "--job", default="bench", help="whose next run continues the history (default: bench)"
    )
    parser.add_argument("--suite", help="which of the file's suites, if it has several")
    parser.add_argument(
        "--variant",
        action="append",
        default=[],
        metavar="EXTRA=JOB",
        help="give the entries with this `extra` to this job; may be given again",
    )
    parser.add_argument("--device", help="what it ran on (default: whatever the job runs on)")
    add_result_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from service.builds.context import Context
    from service.builds.history import importing
    from service.formats import action_history, bounds, results
    from service.store import repositories

    gc.disable()  # it would walk every result again and again, and none is garbage
    variants = {}
    for text in arguments.variant:
        extra, _, job = (part.strip() for part in text.partition("="))
        if not job:
            raise LockstepError(
                f"--variant takes EXTRA=JOB, such as 'Julia 1.11=bench', not {text!r}"
            )
        variants[extra] = job
    runs = action_history.read(
        bounds.read_file(arguments.file, results.MAX_BYTES),
        str(arguments.file),
        arguments.suite,
        unit=arguments.unit,
        higher_is_better=arguments.higher_is_better,
    )
    context = Context.open()
    with context.database.read() as session:
        repo = repositories.named(session, arguments.repo)
    done = importing.load(context, repo, arguments.job, runs, variants, arguments.device)

    for job, (new, total) in done.runs.items():
        print(one_line(f"{job}: {plural(total, 'run')}, {new:,} new"))
    remarks = {
        "Kept in the file's order, as git does not have their commits": done.not_in_git,
        "Left out, as their commits are not on the main branch's first-parent line": done.off_main,
        "Left out, as a later entry is of the same commit": done.superseded,
    }
    notes = [f"{why}: {plural(count, 'run')}." for why, count in remarks.items() if count]
    for note in notes + runs[-1].run.notes:
        print(one_line(note, 1000), file=sys.stderr)
    return FINE
