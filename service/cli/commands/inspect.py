"""Print, as JSON, what Lockstep reads from a result, coverage or test file."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

import orjson

from service.analysis.coverage.lines import Totals, spans
from service.analysis.tests import counts
from service.cli.main import FINE
from service.cli.options import add_result_options
from service.formats import bounds, coverage, tests
from service.formats.detect import kind_of
from service.reports.coverage import ranges


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="recognised by its content")
    add_result_options(parser)


def run(arguments: argparse.Namespace) -> int:
    data, name = bounds.read_file(arguments.file, coverage.MAX_BYTES), str(arguments.file)
    match kind := kind_of(data, name):
        case "coverage":
            found = _coverage(data, name)
        case "tests":
            cases = tests.read(data, name)
            found = {**counts(cases), "tests": cases}
        case "results":
            found = _results(data, name, arguments)
    print(orjson.dumps({"kind": kind, **found}, option=orjson.OPT_INDENT_2).decode())
    return FINE


def _coverage(data: bytes, name: str) -> dict[str, object]:
    reading = coverage.read(data, name)
    by_file = [
        {
            "path": path,
            "lines": file.lines.bit_count(),
            "hits": file.hits.bit_count(),
            "missing": ranges(spans(file.misses), sys.maxsize),
        }
        for path, file in reading.files.items()
    ]
    return asdict(Totals.of(reading.files.values())) | {"roots": reading.roots, "by_file": by_file}


def _results(data: bytes, name: str, arguments: argparse.Namespace) -> dict[str, object]:
    from service.formats import results  # slow to import

    run = results.read(data, name, unit=arguments.unit, higher_is_better=arguments.higher_is_better)
    shown = ("name", "unit", "value", "higher_is_better", "outcome", "reason", "extras")
    return {
        "format": run.format,
        "notes": run.notes,
        "environment": run.environment,
        "benchmarks": [
            {key: getattr(result, key) for key in shown} | {"samples": len(result.samples)}
            for result in run.results
        ],
    }
