import codecs
import contextlib
import json
import random
import re
import subprocess
import sys

import pytest

from service.analysis.coverage.lines import Branches, Totals, merge
from service.errors import LockstepError
from service.formats import coverage
from tests.support.coverage import WRITERS, cobertura, covered, lcov
from tests.support.programs import sample

PICTURES = {"src/a.py": "++.-+", "src/b b.py": ".--+", "src/empty.py": ""}
SAMPLES = {
    "julia-coveragetools.info": Totals(1, 100, 97),
    "julia-package.info": Totals(3, 34, 33),
    "julia-native.info": Totals(78, 2030, 900),
    "lcov-windows-paths.info": Totals(3, 19, 17),
    "lcov-absolute-path.info": Totals(1, 5, 4, 4, 3),
    "lcov-duplicate-sf.info": Totals(2, 46, 42, 23, 16),
    "lcov-checksum-branches-crlf.info": Totals(1, 24, 23, 36, 18),
    "cobertura-coveragepy-branches.xml": Totals(32, 1759, 1565, 436, 361),
    "cobertura-coveragepy-windows.xml": Totals(6, 12, 9),
    "cobertura-gcovr.xml": Totals(1, 7, 6, 2, 1),
    "coveragepy-windows.json": Totals(77, 3009, 2139, 804, 498),
    "coveragepy-small.json": Totals(2, 10, 8, 6, 4),
}


def files(text):
    return coverage.read(text.encode() if isinstance(text, str) else text, "report").files


@pytest.mark.parametrize("name", SAMPLES)
def test_samples(name):
    assert (
        Totals.of(files(sample(f"samples/coverage/{name}").read_bytes()).values()) == SAMPLES[name]
    )


@pytest.mark.parametrize("write", WRITERS)
def test_every_format_gives_back_random_lines(write):
    chance = random.Random(1)
    pictures = {f"f{n}.py": "".join(chance.choices("+-.", k=n * 7)) for n in range(40)}
    assert files(write(pictures)) == {path: covered(each) for path, each in pictures.items()}


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize(
    "save",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n", b"  \n\n"),
        lambda data: b"\n\t" + data.replace(b"\n", b"\n  ") + b"\n\n",
        lambda data: data.rstrip(),
    ],
)
def test_how_it_was_saved_does_not_matter(write, save):
    assert files(save(write(PICTURES).encode())) == files(write(PICTURES))


@pytest.mark.parametrize("write", WRITERS)
def test_a_report_cut_anywhere_is_an_error_that_names_it(write):
    data = write(PICTURES).encode().rstrip()
    for length in range(len(data)):
        if not data[:length].rstrip().endswith(b"end_of_record"):  # a whole, shorter tracefile
            with pytest.raises(LockstepError, match=r"out/cov\.txt"):
                coverage.read(data[:length], "out/cov.txt")


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("pictures", [{}, {"a.py": ""}])
def test_a_report_with_no_line_is_never_zero_percent(write, pictures):
    with pytest.raises(LockstepError, match=r"empty|records no line"):
        files(write(pictures))


@pytest.mark.parametrize("write", WRITERS)
def test_damage_gives_a_result_or_a_message(write):
    chance, whole = random.Random(2), write(PICTURES).encode()
    pieces = [b"", b"-", b"9" * 30, b"\xff", b'"', b"\n", b"null", b"1.5", b"[", b"<", b"\0"]
    for _ in range(1500):
        at = chance.randrange(len(whole))
        with contextlib.suppress(LockstepError):
            read = files(whole[:at] + chance.choice(pieces) + whole[at + chance.randint(0, 3) :])
            assert all(file.hits & ~file.lines == 0 for file in read.values())


def test_lcov_merges_a_files_records_by_line_and_by_branch():
    one = "SF:a.c\nDA:1,0\nDA:2,5\nBRDA:2,0,0,1\nBRDA:2,0,1,-\nBRDA:2,0,2,0\nend_of_record\n"
    other = "TN:x\nSF:a.c\nDA:1,1,abc\nDA:3,-4\nBRDA:2,0,1,3\nBRDA:2,0,0,0\nend_of_record\n"
    file = files(one + other)["a.c"]
    assert (file.lines, file.hits) == (covered("++-").lines, covered("++-").hits)
    assert file.branches[2][:2] == (3, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SF:a\nDA:1,x\nend_of_record", "bad line 'DA:1,x'"),
        ("SF:a\nDA:1,1\nda:2,1\nend_of_record", "bad line 'da:2,1'"),
        ("SF:a\nDA:1,1\nBRDA:1\nend_of_record", "bad line 'BRDA:1'"),
        ("SF:a\nDA:1,1\nSF:b\nDA:1,1\nend_of_record", "'a' has no end"),
        ("TN:\nDA:1,1\nend_of_record", "SF: line"),
        ("SF:a\nDA:1,1\nend_of_recordSF:b\nDA:1,1\nend_of_record", "run together"),
        ("SF:a\nDA:99999999999,1\nend_of_record", "limit is 2,000,000"),
        ("".join(f"SF:{n}\nDA:2000000,1\nend_of_record\n" for n in range(101)), "200,000,000"),
        ('<!DOCTYPE coverage [<!ENTITY a "b">]><coverage>&a;</coverage>', "entities"),
        ("<coverage>" + "<a>" * 200, "nest deeper"),
        ('<coverage><class filename="a"><line number="1"/></class></coverage>', "lacks"),
        ("<coverage><project/></coverage>", "Clover"),
        ("<testsuite/>", "not LCOV"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(LockstepError, match=re.escape(cause)):
        files(text)


def test_cobertura_reads_alike_however_it_is_spelled():
    fork = 'hits="1" branch="true" condition-coverage="50% (1/2)" missing-branches="4"'
    usual = cobertura({"a.py": "+-+"}).replace('hits="1"', fork, 1)
    swapped = re.sub(r'(number="\d") (hits="\d")', r"\2 \1", usual)
    expected = {"a.py": covered("+-+", {1: Branches(2, 1, frozenset("4"))})}
    assert files(usual) == files(swapped) == files(usual.replace('"', "'")) == expected


def test_cobertura_lines_in_a_comment_do_not_count():
    hidden = '<!-- <lines><line number="9" hits="1"/></lines> --></class>'
    assert files(cobertura({"a.py": "+-"}).replace("</class>", hidden)) == {"a.py": covered("+-")}


def test_cobertura_errors_give_the_line_as_written():
    with pytest.raises(LockstepError, match="line 5,"):
        files(cobertura({"a.py": "+-+"}).replace("</class>", "</wrong>"))


def test_docstrings_that_coveragepy_lists_as_run_are_not_lines():
    def region(run, count):
        return {"executed_lines": run, "summary": {"covered_lines": count}}

    file = region([1, 3, 5, 6, 8, 9], 3) | {
        "missing_lines": [4],
        "excluded_lines": [9],
        "classes": {"Kernel": region([6, 8], 1), "": region([1, 3, 5, 9], 2)},
    }
    document = {"meta": {"show_contexts": False}, "files": {"pkg\\a.py": file}}
    for sort_keys in False, True:
        assert files(json.dumps(document, sort_keys=sort_keys)) == {"pkg/a.py": covered("..+-+..+")}


@pytest.mark.parametrize("format", ["lcov", "xml", "json"])
def test_two_real_runs_merge_to_every_branch(tmp_path, format):
    (tmp_path / "m.py").write_text(
        "import sys\nif sys.argv[1] == 'a':\n    x = 1\nelse:\n    x = 2\n"
    )
    runs = []
    for way in "ab":
        for words in ["run", "--branch", "m.py", way], [format, "-q", "-o", "out"]:
            subprocess.run([sys.executable, "-m", "coverage", *words], cwd=tmp_path, check=True)
        runs.append(files((tmp_path / "out").read_bytes()))
    assert [Totals.of(run.values()) for run in runs] == [Totals(1, 4, 3, 2, 1)] * 2
    assert Totals.of(merge(item for run in runs for item in run.items()).values()) == Totals(
        1, 4, 4, 2, 2
    )


def test_branches_that_are_only_counted_never_add_up():
    assert Branches(2, 1).merge(Branches(2, 1)).taken == 1
    assert Branches(2, 1, 0b01).merge(Branches(2, 1, frozenset("7"))).taken == 1


def test_a_report_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(coverage, "MAX_BYTES", 10)
    with pytest.raises(LockstepError, match="over the limit"):
        files(lcov(PICTURES))
