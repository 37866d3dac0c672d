"""CSV that a spreadsheet opens as the text and numbers that it holds."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import chain

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_csv(rows: Sequence[Sequence[object]]) -> str:
    """A spreadsheet runs a cell that starts like a formula, so those get a leading quote."""
    texts = (cell for cell in set(chain.from_iterable(rows)) if isinstance(cell, str))
    quoted: dict[object, object] = {text: f"'{text}" for text in texts if FORMULA.match(text)}
    if quoted:
        rows = [[quoted.get(cell, cell) for cell in row] for row in rows]
    written = io.StringIO()
    # With any line end but CRLF, Python 3.11 leaves a lone CR bare, where it starts a new row.
    csv.writer(written, lineterminator="\r\n").writerows(rows)
    return written.getvalue()
