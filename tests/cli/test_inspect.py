import json

import pytest

from service.errors import LockstepError
from service.formats.detect import kind_of
from tests.support.coverage import lcov
from tests.support.programs import sample

JUNIT = '<testsuite><testcase name="a"/><testcase name="b"><failure/></testcase></testsuite>'


@pytest.fixture
def inspect(lockstep, tmp_path):
    def run(text):
        (tmp_path / "file").write_text(text)
        done = lockstep("inspect", "file")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_coverage(inspect):
    found = inspect(lcov({"a.py": "+--.-"}))
    assert [found[key] for key in ("kind", "files", "lines", "hits")] == ["coverage", 1, 4, 1]
    assert found["by_file"] == [{"path": "a.py", "lines": 4, "hits": 1, "missing": "2-3, 5"}]


def test_tests(inspect):
    found = inspect(JUNIT)
    assert [found[key] for key in ("kind", "passed", "failed", "skipped")] == ["tests", 1, 1, 0]


def test_results(inspect):
    found = inspect('[{"name": "scan", "unit": "ms", "value": 2}]')
    [row] = found["benchmarks"]
    assert (found["kind"], row["name"], row["unit"], row["value"]) == ("results", "scan", "ns", 2e6)


@pytest.mark.parametrize(
    ("folder", "kind"),
    [("coverage", "coverage"), ("results", "results"), ("junit", "tests"), ("logs", "tests")],
)
def test_every_sample_is_recognised(folder, kind):
    assert {kind_of(each.read_bytes(), "") for each in sample(f"samples/{folder}").iterdir()} == {
        kind
    }


@pytest.mark.parametrize("data", [b"[ Info: Precompiling", b"<html/>", b"\x1f\x8b\x08", b" \n"])
def test_anything_else_is_refused_by_name(data):
    with pytest.raises(LockstepError, match=r"^notes\.txt is"):
        kind_of(data, "notes.txt")
