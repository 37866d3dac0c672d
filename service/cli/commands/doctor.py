"""Check this machine, and say what size of change it can see."""

import argparse
import math
import statistics

from service.analysis.comparison import Comparison, Verdict
from service.analysis.measurement import DEFAULT_THRESHOLD
from service.analysis.verdicts import compare
from service.cli.main import FAILED, FINE
from service.cli.options import add_backend_option
from service.cli.progress import progress_bar
from service.protocol.job import BUILTIN, JobSpec
from service.reports import benchmarks
from service.reports.text import one_line
from service.runners import gpus
from service.runners.local import prepared
from service.runners.measure import measure
from service.runners.scratch import empty_repository
from service.words import plural

SAMPLE = "array/reductions/reduce/"  # ten rows, some bound by launches and some by memory


def configure(parser: argparse.ArgumentParser) -> None:
    add_backend_option(parser)
    parser.add_argument(
        "-k",
        dest="keyword",
        default=SAMPLE,
        metavar="TEXT",
        help="the built-in benchmarks to compare with themselves (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    cards = [gpu.card for gpu in gpus.visible() if gpu.card]
    if not cards:
        _say("GPU", "none: no NVIDIA driver answers, or CUDA_VISIBLE_DEVICES hides its cards")
    for card in cards:
        _say("GPU", f"{card.model}, compute capability {card.capability}, driver {card.driver}")
        others = plural(len(card.compute_processes()), "process", "processes")
        _say("Foreign load", f"{others}, {'busy' if card.busy() else 'idle'}")

    spec = JobSpec(name="doctor", kind="benchmarks", benchmarks=[BUILTIN])
    backend, keyword = arguments.backend, arguments.keyword
    with (
        empty_repository() as repository,
        prepared(
            repository, spec, head="HEAD", base="HEAD", backend=backend, keyword=keyword
        ) as same,
        progress_bar() as progress,
    ):
        comparison = compare(measure(same, progress))

    library = "cupy" if same.backend == "cuda" else "numpy"
    packages = comparison.environment.packages.items()
    _say("Arrays", ", ".join(f"{k} {v}" for k, v in packages if k.startswith(library)) or library)
    _say("Machine", benchmarks.machine(comparison))
    if same.backend == "cuda":
        _say("Throttling", ", ".join(comparison.conditions.throttle_reasons) or "none")
    _say("Identical code", benchmarks.headline(comparison))
    for row in comparison.rows:
        if row.verdict is Verdict.BROKEN:
            _say("Broken", f"{row.name}: {row.reason}")
    _say_sensitivity(comparison)
    wrong = {Verdict.BROKEN, Verdict.REGRESSED, Verdict.IMPROVED} & comparison.counts.keys()
    return FAILED if wrong else FINE


def _say_sensitivity(comparison: Comparison) -> None:
    margins = [math.sqrt(row.high / row.low) - 1 for row in comparison.rows if row.low and row.high]
    if not margins:
        return
    typical, worst = statistics.median(margins), max(margins)
    _say("95% interval", f"±{typical:.1%} on a typical row, ±{worst:.1%} on the noisiest")
    _say(
        "It can see",
        f"a change of {_visible(typical):.1%} on a typical row and {_visible(worst):.1%} on the "
        f"noisiest, at the default threshold of {DEFAULT_THRESHOLD:.0%}",
    )


def _visible(margin: float) -> float:
    """A change must read past the threshold, and clear of zero twice over."""
    return max(DEFAULT_THRESHOLD + margin, 2.5 * margin)


def _say(topic: str, finding: str) -> None:
    print(f"{topic:15}{one_line(finding, 1000)}", flush=True)
