"""The Jinja2 environment of every HTML page, with the words and marks that they all use."""

import time

import jinja2

from service.analysis.report import FAILED, Standing
from service.reports import benchmarks, coverage, figures, wording
from service.reports.text import one_line
from service.reports.web import graphics
from service.words import moment, plural, short, some

# A tone is a colour and a symbol, and its word always stands beside it. Other words get "warn".
TONES = {
    word: tone
    for tone, words in {
        "bad": ("failure", "error", *FAILED, Standing.ERROR, Standing.OWED, "regressed", "broken"),
        "good": ("success", "passed", "improved"),
        "busy": ("pending", "waiting", "queued", "running"),
        "quiet": ("unchanged", "skipped", "not run", "added", "removed", "cancelled", "superseded"),
    }.items()
    for word in words
}
CONCLUSIONS = {"success": "passed", "failure": "failed"}


def environment(*packages: str) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(package) for package in (*packages, "service.reports.web")]
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters.update(
        ago=ago,
        amount=figures.amount,
        change=change,
        duration=duration,
        moment=lambda when: moment(when, "%Y-%m-%d %H:%M UTC"),
        percentage=coverage.percentage,
        plural=plural,
        quantity=figures.quantity,
        short=short,
        some=some,
        text=one_line,
        tone=lambda word: TONES.get(word, "warn"),
        word=lambda word: CONCLUSIONS.get(word) or wording.ENDINGS.get(word, word),
    )
    made.globals.update(
        benchmarks=benchmarks,
        coverage=coverage,
        figures=figures,
        graphics=graphics,
        wording=wording,
    )
    return made


def change(ratio: float | None) -> str:
    if ratio is None:
        return ""
    if ratio >= 2:
        return f"\N{MULTIPLICATION SIGN}{ratio:,.1f}"
    return f"{ratio - 1:+z.1%}".replace("-", "\N{MINUS SIGN}")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def ago(when: float) -> str:
    minutes = int(time.time() - when) // 60
    if not -1 <= minutes < 30 * 24 * 60:
        return moment(when, "%Y-%m-%d")
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    return f"{minutes // 60} h ago" if minutes < 48 * 60 else f"{minutes // (24 * 60)} days ago"
