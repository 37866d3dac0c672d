import base64
import json
from urllib.parse import quote
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.runners.logs import Log
from service.runners.masking import Masker, masked


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text("ab", min_size=4, max_size=6), max_size=3), st.lists(st.text("ab.")))
def test_masking_does_not_depend_on_where_writes_end(secrets, writes):
    whole = "".join(writes)
    starts = [(at, each) for each in secrets for at in range(len(whole))]
    hidden = {at + n for at, each in starts if whole.startswith(each, at) for n in range(len(each))}
    starred = "".join("*" if at in hidden else letter for at, letter in enumerate(whole))
    for keep_length, expected in ((True, starred), (False, masked(whole, secrets))):
        masker = Masker(secrets, keep_length)
        pieces = [masker.feed(each.encode()) for each in writes] + [masker.feed(b"", last=True)]
        assert b"".join(pieces).decode() == expected
        assert expected.replace("*", "") == starred.replace("*", "")


@pytest.mark.parametrize(
    "spell", [str, repr, json.dumps, quote, escape, lambda s: base64.b64encode(s.encode()).decode()]
)
def test_common_spellings_are_masked(spell):
    secret = 'p<a&s"s w\\örd-123'
    assert set(masked(spell(secret), [secret + "\n"])) <= set("*'\"")


def test_each_line_of_a_key_is_masked():
    assert masked("> second-line\r\n", ["first-line\nsecond-line"]) == "> ***\r\n"


def test_ordinary_output_is_not_held_back():
    assert Masker(["hunter2"]).feed(b"50% done") == b"50% done"


@pytest.mark.parametrize("lines", [10, 1800, 100_000])
def test_a_log_keeps_its_start_and_end_within_the_limit(lines):
    received = bytearray()

    def send(offset, data):
        assert offset == len(received)
        received.extend(data)

    with Log(send, [], limit=16_000) as log:
        for line in range(lines):
            log.write(b"line %d\n" % line)
    assert len(received) <= 16_000
    assert received.startswith(b"line 0\n")
    assert received.endswith(b"line %d\n" % (lines - 1))
    assert (b"bytes are left out" in received) == (lines > 10)
