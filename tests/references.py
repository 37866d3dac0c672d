"""Writes the reference pages from the code: `make docs`."""

import argparse
import os
import re
from pathlib import Path

from pydantic_core import PydanticUndefined

from service.cli.main import build_parser, summaries
from service.settings.base import LogSettings
from service.settings.runner import HostSettings, RunnerSettings
from service.settings.server import ServerSettings

DOCS = Path(__file__).parents[1] / "docs"


def subcommands(parser):
    found = (each for each in parser._actions if isinstance(each, argparse._SubParsersAction))
    return next(found, None)


def describe(parser, summary, depth):
    """Tables, since argparse lays out its help differently in each version of Python."""
    lines = [f"{'#' * depth} {parser.prog}", "", summary[0].upper() + summary[1:], ""]
    actions = subcommands(parser)
    rows = []
    for action in parser._actions:
        if action is not actions and action.dest != "help":
            value = action.metavar or "|".join(map(str, action.choices or [action.dest.upper()]))
            flags = ", ".join(action.option_strings)
            usage = flags if action.nargs == 0 else f"{flags} {value}".strip().replace("|", "\\|")
            meaning = (action.help or "") % vars(action)
            meaning = meaning.replace(f" (default: {action.default})", "")
            default = f"Default: `{action.default}`." if action.default else ""
            # A file's name, such as data.js, keeps its case.
            capitalised = re.sub(r"^[a-z](?!\w*\.\w)", lambda first: first[0].upper(), meaning)
            sentence = meaning and f"{capitalised.rstrip('.')}."
            rows.append(f"| `{usage}` | {f'{sentence} {default}'.strip()} |")
    if rows:
        lines += ["| Argument | Meaning |", "|---|---|", *rows, ""]
    for choice in actions._choices_actions if actions else []:
        lines += describe(actions.choices[choice.dest], choice.help + ".", depth + 1)
    return lines


def cli():
    lines = [
        "# Commands",
        "",
        "Data goes to standard output and progress to standard error. The exit status is 0 when",
        "all is fine, 1 when something regressed or broke, and 2 when the job could not be done.",
        "",
    ]
    for name, summary in summaries().items():
        lines += describe(subcommands(build_parser(name)).choices[name], summary, 2)
    return "\n".join(lines)


def settings():
    lines = ["# Settings", "", "Each is an environment variable. An empty one counts as unset.", ""]
    host, log = HostSettings.model_fields, LogSettings.model_fields
    groups = {
        "Server": {k: v for k, v in ServerSettings.model_fields.items() if k not in log},
        "Server and runners": log,
        "Runners, `bench`, `doctor` and `bisect`": host,
        "Runners": {k: v for k, v in RunnerSettings.model_fields.items() if k not in host | log},
    }
    for title, fields in groups.items():
        lines += [f"## {title}", "", "| Variable | Default | Meaning |", "|---|---|---|"]
        for name, field in fields.items():
            unset = field.default in (None, PydanticUndefined, [])
            value = os.fspath(field.default) if isinstance(field.default, Path) else field.default
            default = "" if unset else f"`{value}`"
            lines.append(f"| `LOCKSTEP_{name.upper()}` | {default} | {field.description} |")
        lines.append("")
    return "\n".join(lines)


PAGES = {"cli.md": cli, "settings.md": settings}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page())
