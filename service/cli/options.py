"""Options that several commands have."""

import argparse

from bench_suite.definition import parse_threshold
from service.analysis.measurement import DEFAULT_THRESHOLD


def add_format_option(parser: argparse.ArgumentParser, *formats: str) -> None:
    parser.add_argument(
        "--format",
        choices=formats,
        type=str.lower,
        default=formats[0],
        help="what to print (default: %(default)s)",
    )


def add_backend_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--backend", choices=["cuda", "cpu"], type=str.lower, help="by default cuda, given a GPU"
    )


def add_job_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--job", help="the job of lockstep.toml to run; by default the first")


def add_threshold_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=_threshold,
        metavar="PERCENT",
        help=f"the least change that matters (default: {DEFAULT_THRESHOLD:.0%}%)",
    )


def _threshold(text: str) -> float:
    try:
        return parse_threshold(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_result_options(parser: argparse.ArgumentParser) -> None:
    """Those that settle what a result file leaves open."""
    parser.add_argument("--unit", help="the unit of the rows for which a file gives none")
    direction = parser.add_mutually_exclusive_group()
    for word, value in ("higher", True), ("lower", False):
        direction.add_argument(
            f"--{word}-is-better",
            dest="higher_is_better",
            action="store_const",
            const=value,
            help=f"{word} values are better in the rows whose unit does not tell",
        )
