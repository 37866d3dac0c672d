"""Entry point: finds the command, imports it alone, and turns errors into exit statuses."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from service.errors import LockstepError

FINE, FAILED, COULD_NOT_RUN = 0, 1, 2
COMMANDS = Path(__file__).with_name("commands")


def summaries() -> dict[str, str]:
    """Each command's first docstring line, read as text so that --help imports none of them."""
    found = {}
    for path in sorted(COMMANDS.glob("[!_]*.py")):
        with path.open(encoding="utf-8") as source:
            found[path.stem.rstrip("_")] = source.readline().strip('"\n')
    return found


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lockstep", description="CI and benchmark regression verdicts for GPU libraries."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in summaries().items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            stem = name if (COMMANDS / f"{name}.py").exists() else f"{name}_"  # import_.py
            module = importlib.import_module(f"service.cli.commands.{stem}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    words = sys.argv[1:] if argv is None else list(argv)
    try:
        arguments = build_parser(words[0] if words else None).parse_args(words)
        # Unwind as Ctrl-C does, so that child processes and temporary files go too.
        for ending in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(ending) == signal.SIG_DFL:
                signal.signal(ending, signal.default_int_handler)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (LockstepError, OSError) as error:
        print(f"lockstep: {error}", file=sys.stderr)
        return COULD_NOT_RUN
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception:  # noqa: BLE001 - Python's own status, 1, would read as "regressed"
        sys.excepthook(*sys.exc_info())
        return COULD_NOT_RUN
    return status
