"""Time the working tree against its merge-base, with no server."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from service.cli.local_job import chosen_job
from service.cli.main import FAILED, FINE
from service.cli.options import add_backend_option, add_format_option, add_job_option
from service.cli.progress import progress_bar
from service.errors import LockstepError
from service.git.fork_point import fork_point
from service.git.repository import GitError, Repository
from service.protocol.job import BUILTIN, JobSpec
from service.reports.output import FORMATS, show
from service.reports.text import one_line
from service.runners.local import prepared
from service.runners.scratch import empty_repository
from service.words import short


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help=f"benchmark folders or files, or `{BUILTIN}`, in place of the job's",
    )
    against = parser.add_mutually_exclusive_group()
    against.add_argument(
        "--base", metavar="REF", help="take the merge-base with REF, not with the main branch"
    )
    against.add_argument("--alone", action="store_true", help="time the working tree alone")
    parser.add_argument(
        "-k", dest="keyword", default="", metavar="TEXT", help="only names that hold TEXT"
    )
    add_job_option(parser)
    add_backend_option(parser)
    parser.add_argument("--list", action="store_true", help="print a name a line, and time nothing")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write a file for `compare`")
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="write the comparison as one self-contained page"
    )
    add_format_option(parser, *FORMATS)


def run(arguments: argparse.Namespace) -> int:
    for file in filter(None, [arguments.save, arguments.html]):
        if not file.absolute().parent.is_dir():
            raise LockstepError(f"cannot save {file}: its folder does not exist")
    with ExitStack() as stack:
        try:
            repository = Repository.containing(Path.cwd())
        except GitError:
            if not (arguments.list or arguments.alone) or set(arguments.paths) - {BUILTIN}:
                raise
            repository = stack.enter_context(empty_repository())
        spec = chosen_job(repository, arguments.job, arguments.paths)
        if arguments.list:
            return _list(repository, spec, arguments.keyword)
        return _bench(repository, spec, arguments)


def _bench(repository: Repository, spec: JobSpec, arguments: argparse.Namespace) -> int:
    from service.analysis.verdicts import compare
    from service.formats import lockstep
    from service.runners.measure import measure

    base = None if arguments.alone else fork_point(repository, arguments.base)
    sides = prepared(
        repository, spec, head=None, base=base, backend=arguments.backend, keyword=arguments.keyword
    )
    with sides as request, progress_bar() as progress:
        measurement = measure(request, progress)
    comparison, names = compare(measurement), ("working tree", short(base))
    try:
        if arguments.save:
            arguments.save.write_bytes(lockstep.write(measurement))
        if arguments.html:
            from service.reports.web.comparison import Table, as_file, samples_of

            arguments.html.write_bytes(as_file(Table(comparison, samples_of(measurement)), *names))
    finally:
        show(comparison, arguments.format, *names)
    return FAILED if comparison.failed else FINE


def _list(repository: Repository, spec: JobSpec, keyword: str) -> int:
    from service.runners.survey import list_benchmarks

    if spec.kind == "results":
        raise LockstepError(f"the job {spec.label!r} names its benchmarks only by running them")
    with prepared(
        repository, spec, head=None, base=None, backend="cpu", keyword=keyword
    ) as request:
        listing = list_benchmarks(request)
    for benchmark in listing.benchmarks:
        print(one_line(benchmark.name))
    for place, error in listing.errors.items():
        print(one_line(f"lockstep: {place}: {error}", 1000), file=sys.stderr)
    return FAILED if listing.errors else FINE
