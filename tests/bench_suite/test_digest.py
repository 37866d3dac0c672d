"""Which edits make a benchmark `edited`."""

import sys

import pytest

from service.protocol.job import JobSpec
from service.protocol.measure import MeasureRequest, Side
from service.runners.survey import list_benchmarks

FILES = {
    "benchmarks/helpers.py": "SIZE = 10\nOTHER = 1\ndef make(xp):\n    return xp.ones(SIZE)\n",
    "benchmarks/rows.py": '''
import math
from bench_suite import benchmark
from .helpers import make

LOOPS = 3
UNUSED = 1

@benchmark("row/{kind}/{step}", kind={"a": 1, "b": 2}, step={"s": lambda x: x + 1})
def row(xp, kind, step):
    """Words."""
    a = make(xp)  # a comment
    return lambda: [step(a) for _ in range(LOOPS)]

@benchmark("neighbour")
def neighbour(xp):
    return lambda: math.sqrt(2)
''',
}


def definition(folder, old="", new=""):
    (folder / "benchmarks").mkdir(parents=True)
    assert not old or sum(old in text for text in FILES.values()) == 1
    for name, text in FILES.items():
        (folder / name).write_text(text.replace(old, new) if old else text)
    spec = JobSpec(name="bench", kind="benchmarks", benchmarks=["benchmarks"])
    side = Side(root=folder, python=sys.executable, env={})
    listing = list_benchmarks(MeasureRequest(spec=spec, backend="cpu", head=side))
    assert listing.errors == {}
    return next(each.definition for each in listing.benchmarks if each.name == "row/a/s")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return definition(tmp_path_factory.mktemp("original"))


@pytest.mark.parametrize(
    ("old", "new", "edited"),
    [
        ("LOOPS = 3", "LOOPS = 4", True),
        ("SIZE = 10", "SIZE = 20", True),
        ("xp.ones", "xp.zeros", True),
        ('"a": 1', '"a": 5', True),
        ("x + 1", "x + 2", True),
        ("a comment", "another", False),
        ("Words.", "Other words.", False),
        ("UNUSED = 1", "\n\nUNUSED = 2", False),
        ("OTHER = 1", "OTHER = 2", False),
        ("sqrt(2)", "sqrt(3)", False),
        ('"b": 2', '"b": 3, "c": 4', False),
        ("import math", "import math, os", False),
    ],
)
def test_only_its_own_code_and_settings_count(original, tmp_path, old, new, edited):
    assert (definition(tmp_path, old, new) != original) == edited
