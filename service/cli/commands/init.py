"""Write a first lockstep.toml for this project."""

import argparse
import sys
from pathlib import Path

from service.cli.main import FINE
from service.errors import LockstepError
from service.git.repository import GitError, Repository
from service.pipeline.config import BENCHMARK_FOLDER, FILE_NAME
from service.pipeline.starter import PROJECT_FILES, starter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--print", action="store_true", help="show the file on standard output, and write nothing"
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        root = Repository.containing(Path.cwd()).path
    except GitError:
        root = Path.cwd()
    telling = [*(root / name for name in PROJECT_FILES), *(root / BENCHMARK_FOLDER).rglob("*.py")]
    text = starter(
        {
            path.relative_to(root).as_posix(): path.read_text("utf-8-sig", errors="replace")
            for path in telling
            if path.is_file()
        }
    )
    if arguments.print:
        print(text, end="")
        return FINE
    try:
        with (root / FILE_NAME).open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        fix = "`lockstep init --print` shows what would be written"
        raise LockstepError(f"{root / FILE_NAME} exists already; {fix}") from None
    print(f"Wrote {root / FILE_NAME}. Edit it, then run `lockstep check`.", file=sys.stderr)
    return FINE
