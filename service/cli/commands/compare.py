"""Compare two result files of any supported format."""

import argparse
from dataclasses import replace
from pathlib import Path

from service.analysis import unpaired
from service.analysis.comparison import Comparison
from service.analysis.results import Run
from service.cli.main import FAILED, FINE
from service.cli.options import add_format_option, add_result_options, add_threshold_option
from service.errors import LockstepError
from service.formats import bounds, results
from service.formats.results import own
from service.reports import output


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the earlier result file")
    parser.add_argument(
        "new",
        type=Path,
        metavar="NEW",
        nargs="?",
        help="the later one; leave it out to show a paired run that `bench --save` wrote",
    )
    add_format_option(parser, *output.FORMATS)
    add_threshold_option(parser)
    add_result_options(parser)


def run(arguments: argparse.Namespace) -> int:
    old, new, threshold = arguments.old, arguments.new, arguments.threshold
    if new is None:
        comparison, labels = _paired(old, threshold), ["head", "base"]
    else:
        comparison = unpaired.compare(_read(old, arguments), _read(new, arguments))
        labels = [str(path) if old.name == new.name else path.name for path in (new, old)]
    output.show(comparison, arguments.format, *labels)
    return FAILED if comparison.failed else FINE


def _read(path: Path, arguments: argparse.Namespace) -> Run:
    found = results.read(
        bounds.read_file(path, results.MAX_BYTES),
        str(path),
        unit=arguments.unit,
        higher_is_better=arguments.higher_is_better,
    )
    if (threshold := arguments.threshold) is None:
        return found
    return replace(found, results=[replace(each, threshold=threshold) for each in found.results])


def _paired(path: Path, threshold: float | None) -> Comparison:
    from service.analysis import verdicts
    from service.formats import lockstep

    document = results.parse(bounds.read_file(path, results.MAX_BYTES), str(path))
    measurement = lockstep.from_document(document) if own.recognises(document) else None
    if measurement is None or measurement.base is None:
        raise LockstepError(f"{path} is not a paired run: name a second file to compare it with")
    for row in measurement.benchmarks:
        row.threshold = threshold or row.threshold
    return verdicts.compare(measurement)
