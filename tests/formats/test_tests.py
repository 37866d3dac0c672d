import random
import subprocess
import sys
from contextlib import suppress

import pytest

from service.analysis.tests import Case, counts
from service.errors import LockstepError
from service.formats import bounds
from service.formats import tests as reports
from service.formats.tests import fields
from tests.support.programs import sample

MB = 2**20
LOG = """\
     Testing Running tests...
                 │   Test   │   Init   │ ──── GPU ──── │ ──────── CPU ──────── │
Test    (Worker) │ time (s) │ time (s) │ GC (s) │ Alloc (MB) │ GC (s) │ Alloc (MB) │ RSS (MB) │
array        (1) │          started at 2030-01-01T00:00:00.000
hang         (4) │          started at 2030-01-01T00:00:00.000
Running\r\x1b[2Karray (1) │ 2.50 │ 9.00 │ 0.25 │ 8.00 │ 0.50 │ 16.00 │ \x1b[33m512.00\x1b[39m │
\x1b[31mlib/fft      (2) │     1.00 │     9.00 │   failed at 2030-01-01T00:00:01.000\x1b[39m
kernel (old) (3) │          crashed at 2030-01-01T00:00:02.000
retried      (1) │     1.00 │     0.10 │   failed at 2030-01-01T00:00:03.000
retried      (5) │     0.75 │     0.10 │   0.00 │  0.00 │   0.00 │   1.00 │  100.00 │

Output generated during execution of '\x1b[31mkernel (old)\x1b[39m':
┌ signal 11: Segmentation fault
└ in expression starting at kernel.jl:3

Test Summary: | Pass  Fail
    FAILURE

Error in testset in place:
\x1b[91m\x1b[1mTest Failed\x1b[22m\x1b[39m at \x1b[1m/builds/test/lib/fft.jl:7\x1b[22m
  Expression: y ≈ x
ERROR: LoadError: Test run finished with errors
""".encode()


def suite(*cases, name="s"):
    return f'<testsuite name="{name}">{"".join(cases)}</testsuite>'.encode()


def case(inner="", name="t", more=""):
    return f'<testcase classname="c" name="{name}" {more}>{inner}</testcase>'


FAILED = case('<failure message="no"/>')


def read(data):
    return reports.read(data, "report")


def fates(data):
    return [(each.outcome, each.flaky) for each in read(data)]


@pytest.mark.parametrize(
    ("path", "passed", "failed", "skipped"),
    [
        ("junit/pytest-failure.xml", 3, 1, 1),
        ("junit/pytest-mixed.xml", 106, 1, 2),
        ("junit/julia-retestitems.xml", 2, 4, 0),
        ("junit/julia-retestitems-retries.xml", 2, 4, 0),
        ("junit/julia-testreports.xml", 9, 10, 1),
        ("junit/googletest-old.xml", 1, 2, 1),
        ("junit/googletest.xml", 3, 1, 2),
        ("junit/ctest.xml", 1, 2, 3),
        ("logs/cutile-compiler-0.4.3.txt", 42, 0, 0),
        ("logs/cutile-compiler-0.4.4.txt", 16, 26, 0),
    ],
)
def test_other_projects_reports(path, passed, failed, skipped):
    data = sample(f"samples/{path}").read_bytes()
    cases = read(data)
    assert counts(cases) == {"passed": passed, "failed": failed, "skipped": skipped}
    assert not any(each.flaky for each in cases)
    assert read(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")) == cases


def test_a_real_pytest_run(tmp_path):
    (tmp_path / "test_a.py").write_text(
        "import pytest\n"
        "def test_good(): pass\n"
        "def test_bad():\n    assert 1 + 1 == 3\n"
        "@pytest.mark.skip(reason='needs two GPUs')\ndef test_idle(): pass\n"
    )
    (tmp_path / "test_b.py").write_text("import absent_module")
    options = ["--junitxml=junit.xml", "--continue-on-collection-errors", "--color=yes"]
    options.append("--tb=auto")  # whatever PYTEST_ADDOPTS says
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True)
    found = {each.name: each for each in read((tmp_path / "junit.xml").read_bytes())}
    assert counts(found.values()) == {"passed": 1, "failed": 2, "skipped": 1}
    assert found["test_a::test_bad"].message == "assert (1 + 1) == 3\ntest_a.py:4: AssertionError"
    assert found["test_a::test_idle"].message == "needs two GPUs"
    assert found["test_b"].message == "ModuleNotFoundError: No module named 'absent_module'"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (suite(FAILED, case()), [("passed", True)]),
        (suite(FAILED, FAILED), [("failed", False)]),
        (suite(FAILED, case("<skipped/>")), [("failed", False)]),
        (suite(case("<flakyFailure/>")), [("passed", True)]),
        (suite(case(), case(), name="pytest"), [("passed", True)]),
        (suite(case(), case(), FAILED, name="pytest"), [("failed", False)]),
        (
            suite(case("<failure/>", more='id="1"'), case(more='id="2"')),
            [("failed", False), ("passed", False)],
        ),
        (
            b"<testsuites>" + suite(FAILED) + suite(case(), name="z") + b"</testsuites>",
            [("failed", False), ("passed", False)],
        ),
        (suite("<error>set-up crashed</error>", case()), [("failed", False), ("passed", False)]),
    ],
)
def test_retries_and_namesakes(data, expected):
    assert fates(data) == expected
    assert len({each.name for each in read(data)}) == len(expected)


def test_time_and_memory_are_kept_and_a_bad_figure_is_dropped():
    properties = (
        '<properties><property name="dd_tags[perf.bytes]" value="64"/>'
        '<property name="dd_tags[perf.gctime]" value="0.5"/></properties>'
    )
    good, bad = read(suite(case(properties, more='time="1.5"'), case("", "u", 'time="NaN"')))
    assert good == Case("c::t", "passed", seconds=1.5, gc_seconds=0.5, allocated_bytes=64)
    assert bad.seconds is None


def test_colour_codes_do_not_spoil_the_xml():
    (only,) = read(b"\n" + suite(case("<failure>\x1b[31mred&#27;[0m</failure>")))
    assert only.message == "red"


def test_long_text_is_cut_and_long_names_stay_apart():
    failure = f"<failure>{'x' * 3 * MB}</failure>"
    one, two = read(suite(case(failure, "n" * 5000 + "1"), case("", "n" * 5000 + "2")))
    assert (len(one.message), two.outcome) == (fields.MAX_MESSAGE, "passed")
    assert len(one.name) < 1100


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "it is empty"),
        (b"<coverage/>", "neither JUnit XML nor"),
        (suite(case(), case())[:-20], "cut short"),
        (b'<?xml version="1.0" encoding="nonsense"?>' + suite(), "malformed"),
        (b'<!DOCTYPE t [<!ENTITY a "aa">]>' + suite("&a;"), "declares XML entities"),
        (b'<!DOCTYPE t [<!ENTITY a SYSTEM "secret.txt">]>' + suite("&a;"), "declares XML entities"),
        (b"<testsuite>" * 101, "nests more than 100"),
        ("Test (Worker) │ time (s) │\n".encode(), "lists no test"),
    ],
)
def test_a_bad_report_is_named(data, said):
    with pytest.raises(LockstepError, match=f"cannot read the test report report: .*{said}"):
        read(data)


def test_limits(monkeypatch):
    monkeypatch.setattr(fields, "MAX_TESTS", 2)
    monkeypatch.setattr(bounds, "MAX_XML_TAG_BYTES", MB)
    for data in (suite(case() * 3), LOG):
        with pytest.raises(LockstepError, match="more than 2 tests"):
            read(data)
    with pytest.raises(LockstepError, match="one XML tag is over 1 MiB"):
        read(suite(case(name="n" * 4 * MB)))


def test_the_table_inside_a_coloured_log():
    array, fft, kernel, retried, hang = reports.from_log(LOG)
    assert array == Case("array", "passed", "", False, 2.5, 0.5, 16 * MB, 512 * MB, 0.25, 8 * MB)
    assert (fft.name, fft.outcome, fft.seconds) == ("lib/fft", "failed", 1)
    assert fft.message == "Test Failed at /builds/test/lib/fft.jl:7\n  Expression: y ≈ x"
    assert kernel.name == "kernel (old)"
    assert kernel.message.startswith("Its worker crashed.\nsignal 11: Segmentation fault\n")
    assert (retried.outcome, retried.flaky, retried.seconds) == ("passed", True, 0.75)
    assert (hang.outcome, hang.message) == ("failed", "It started and never finished.")


@pytest.mark.parametrize(
    "stamp", [b"\x1b_bk;t=1893456000000\x07", b"2030-01-01T00:00:00.1234567Z "]
)
def test_other_systems_time_stamps_are_ignored(stamp):
    assert read(b"\n".join(stamp + line for line in LOG.split(b"\n"))) == read(LOG)


def test_a_log_without_a_table_has_no_tests():
    assert reports.from_log(b"make: Nothing to be done\n") is None


def test_a_failure_in_one_of_several_files_stands():
    files = [read(suite(FAILED)), read(suite(case(), case(name="u")))]
    for order in (files, files[::-1]):
        assert counts(reports.combine(order)) == {"passed": 1, "failed": 1, "skipped": 0}


@pytest.mark.parametrize("whole", [LOG, suite(FAILED, case("<skipped/>", "u", 'time="1"'))])
def test_damage_gives_a_result_or_a_named_error(whole):
    chance, survived = random.Random(1), 0
    for _ in range(500):
        start, length = chance.randrange(len(whole)), chance.randrange(12)
        damaged = whole[:start] + chance.randbytes(chance.randrange(3)) + whole[start + length :]
        with suppress(LockstepError):
            survived += bool(read(damaged))
    assert survived
