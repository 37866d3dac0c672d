"""Rendering that every report shares. Whatever a job wrote comes out as text, never as markup."""

import functools
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from service.words import clipped, plural, short, some

if TYPE_CHECKING:
    import jinja2

INVISIBLE = ("Cc", "Cf", "Cs", "Zl", "Zp")  # control codes, bidi overrides, line separators
MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]")
# GitHub links mentions, references, emoji and bare URLs after it has parsed the Markdown.
AUTOLINK = re.compile(r"@(?=\w)|#(?=\d)|:(?=[\w+-]+:|//)|\bwww(?=\.)|\bgh-(?=\d)", re.IGNORECASE)
WORD_JOINER = "&#8288;"


def one_line(text: str, limit: int = 300) -> str:
    """Safe for a terminal or a table cell."""
    cut = clipped(text, limit)
    if cut.isprintable():
        return cut
    return "".join(" " if unicodedata.category(c) in INVISIBLE else c for c in cut)


def aligned(
    rows: Iterable[Sequence[object]], right: Container[int] = (), limit: int = 300
) -> list[str]:
    """A plain table's lines. `right` holds the indices of the columns that are set flush right."""
    cells = [[one_line(str(cell), limit) for cell in row] for row in rows]
    widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    line = "  ".join(f"{{:{'>' if n in right else '<'}{width}}}" for n, width in enumerate(widths))
    return [line.format(*row).rstrip() for row in cells]


def markdown(text: str, limit: int = 300) -> str:
    """Inline text, also inside a table. Never start a line with it."""
    escaped = MARKUP.sub(r"\\\g<0>", one_line(text, limit))
    return AUTOLINK.sub(rf"\g<0>{WORD_JOINER}", escaped)


def code_block(text: str, language: str = "text") -> str:
    """A fenced block that `text` cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    lines = (one_line(line.expandtabs(4), 500) for line in text.splitlines())
    return "\n".join([fence + language, *lines, fence])


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2  # terminal and JSON output never pay for it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("service.reports"),
        autoescape=jinja2.select_autoescape(["html", "svg"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        md=markdown, code_block=code_block, plural=plural, short=short, some=some
    )
    return environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values).strip()
