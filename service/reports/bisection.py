"""A bisection's probes and its answer, in words."""

from service.analysis.bisection import Finding, Probe
from service.reports import figures
from service.words import short


def probe_line(probe: Probe) -> str:
    pair = f"{short(probe.head)} against {short(probe.base)}"
    if probe.row is None:
        return f"{pair}: stepped over, as {probe.problem}"
    return f"{pair}: {probe.row.verdict} {figures.ratio(probe.row)}".rstrip()


def conclusion(finding: Finding, benchmark: str) -> str:
    if not finding.suspects:
        return f"Found no slowdown to follow: {finding.problem}."
    size = f" (ratio {figures.ratio(finding.row)})" if finding.row and finding.row.ratio else ""
    if finding.culprit:
        return f"The first slow commit for {benchmark} is {finding.culprit}{size}."
    commits = ", ".join(finding.suspects)
    if finding.problem:
        return f"The search for {benchmark} ended at {commits}, unconfirmed: {finding.problem}."
    return (
        f"The first slow commit for {benchmark}{size} is one of {commits}: "
        "all but the last could not be measured."
    )
