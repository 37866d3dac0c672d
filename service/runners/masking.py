"""Takes secrets out of what a job prints and uploads."""

import base64
import html
import json
from collections.abc import Iterable
from urllib.parse import quote

MASK = b"***"
SHORTEST_SECRET = 4  # masking "1" or "on" would wreck every report, and so give the value away
SHORTEST_LINE = 8  # of a secret with several


def spellings(secret: str) -> set[bytes]:
    """A secret as programs commonly write it."""
    secret = secret.strip()
    if len(secret) < SHORTEST_SECRET:
        return set()
    lines = [line.strip() for line in secret.splitlines() if len(line.strip()) >= SHORTEST_LINE]
    escaped = html.escape(secret, quote=False)
    forms = {secret, *lines, quote(secret, safe=""), json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    forms |= {escaped, escaped.replace('"', "&quot;"), html.escape(secret)}
    whole_groups = base64.b64encode(secret.encode())[: len(secret.encode()) // 3 * 4]
    return {form.encode() for form in forms} | ({whole_groups} if len(whole_groups) > 4 else set())


class Masker:
    """Masks one stream. It holds back an ending that may turn out to start a secret."""

    def __init__(self, secrets: Iterable[str], keep_length: bool = False) -> None:
        self._spellings = {form for secret in secrets for form in spellings(secret)}
        self._keep_length = keep_length  # so that an archive's offsets stay right
        self._held = b""
        self._masked = 0  # how much of it belongs to a secret whose mask is already out

    def feed(self, data: bytes, last: bool = False) -> bytes:
        data = self._held + data
        cut = len(data) if last else self._undecided_from(data)
        pieces, done = [], self._masked
        for start, end in sorted(self._occurrences(data, before=cut)):
            if start >= done:
                pieces += [data[done:start], b"" if self._keep_length else MASK]
            if self._keep_length:
                pieces.append(b"*" * (end - max(start, done)))
            done = max(done, end)
        pieces.append(data[done:cut])
        self._held, self._masked = data[cut:], max(done - cut, 0)
        return b"".join(pieces)

    def _occurrences(self, data: bytes, before: int) -> Iterable[tuple[int, int]]:
        for form in self._spellings:
            start = -1
            while 0 <= (start := data.find(form, start + 1)) < before:
                yield start, start + len(form)

    def _undecided_from(self, data: bytes) -> int:
        cut = len(data)
        for form in self._spellings:
            start = max(len(data) - len(form), -1)
            while 0 <= (start := data.find(form[:1], start + 1)) < cut:
                if form.startswith(data[start:]):
                    cut = start
        return cut


def masked(text: str, secrets: Iterable[str]) -> str:
    return Masker(secrets).feed(text.encode(errors="replace"), last=True).decode()
