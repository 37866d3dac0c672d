import difflib
import random

import pytest

from service.analysis.coverage.compare import Sides, compare
from service.analysis.coverage.exclusions import Sources
from service.analysis.coverage.lines import Totals
from service.analysis.coverage.policy import Policy
from service.analysis.coverage.summary import Cause, PatchedFile, Shift, Unmeasured
from service.errors import LockstepError
from service.formats import diff
from tests.support.coverage import covered


def summarise(base, head, renamed=None, unreported=(), partial=False, **policy):
    """Each file is a list of lines, each a mark of its coverage and then its text."""

    def text(side, path):
        return [f"{line[1:]}\n" for line in side.get(path, ())]

    renamed, patch = renamed or {}, ""
    for new in sorted({*base, *head} - set(renamed.values())):
        old = renamed.get(new, new)
        if old != new:
            patch += f"diff --git a/{old} b/{new}\nrename from {old}\nrename to {new}\n"
        names = (
            f"a/{old}" if old in base else "/dev/null",
            f"b/{new}" if new in head else "/dev/null",
        )
        patch += "".join(difflib.unified_diff(text(base, old), text(head, new), *names))
    before, after = (
        {
            p: covered([line[0] for line in lines])
            for p, lines in side.items()
            if p not in unreported
        }
        for side in (base, head)
    )
    sources = Sources(
        head, lambda paths: [(p, "".join(text(head, p)).encode()) for p in paths if p in head]
    )
    sides, changes = Sides(after, (before, after), partial), diff.read(patch.encode(), "")
    return compare(sides, changes, sources, Policy.from_table(policy))[0]


def test_the_delta_is_split_through_edits_and_renames():
    summary = summarise(
        {"old.py": ["+a", "-b", "+c", "+d", "+e"], "gone.py": ["+x", "+y"]},
        {"new.py": ["-n", "-m", "+a", "+b", "-c", ".e"], "made.py": ["-z"]},
        renamed={"new.py": "old.py"},
    )
    assert (summary.base, summary.head) == (Totals(2, 7, 6), Totals(2, 6, 2))
    assert summary.patched == [
        PatchedFile("made.py", 1, 0, [(1, 1)]),
        PatchedFile("new.py", 2, 0, [(1, 2)]),
    ]
    assert summary.causes == [
        Cause("changed lines", 1, -1),
        Cause("added or removed files", -1, -2),
        Cause("unchanged lines", -1, -1),
    ]
    assert summary.shifts == [Shift("new.py", [(4, 4)], [(5, 5)], [(6, 6)], [])]


def test_edits_alone_never_move_an_unchanged_line():
    chance = random.Random(5)
    for _ in range(100):
        base = {f"{f}.py": [f"{chance.choice('+-.')}{f}{n}" for n in range(30)] for f in "abc"}
        head = {path: [x for x in base[path] if chance.random() < 0.9] for path in ("a.py", "b.py")}
        for n in range(8):
            lines = head.setdefault(chance.choice(["a.py", "b.py", "d.py"]), [])
            lines.insert(chance.randint(0, len(lines)), f"{chance.choice('+-.')}new{n}")
        head["e.py"] = head.pop("b.py")
        summary = summarise(base, head, {"e.py": "b.py"})
        assert (summary.shifts, summary.causes[2]) == ([], Cause("unchanged lines", 0, 0))
        assert sum(each.hits for each in summary.causes) == summary.head.hits - summary.base.hits
        assert sum(each.lines for each in summary.causes) == summary.head.lines - summary.base.lines


def test_code_that_the_report_omits_is_not_measured_and_never_covered():
    base = {"src/A.jl": ["+f(x) = 1"]}
    head = {
        "src/A.jl": ["+f(x) = 2", ".export g", ".function g(x)", ".  # why", ".  x", ".end"],
        "src/unused.jl": [".# unused", ".const N = 1", ".h(x) = x"],
        "src/kernel.cu": [".void k() {}"],
        "src/notes.jl": [".# only a comment"],
        "test/runtests.jl": [".f(1)"],
        "README.md": [".text"],
    }
    summary = summarise(base, head, unreported=head.keys() - base, patch_target="50%")
    assert summary.unmeasured == [
        Unmeasured("src/A.jl", "g", 3, 3),
        Unmeasured("src/kernel.cu", None, 1, 0),
        Unmeasured("src/unused.jl", None, 2, 1),
    ]
    assert summary.patch == Totals(1, 1, 1)
    assert (summary.targets[0].actual, summary.failed) == (2000, True)


def test_device_code_is_excluded_by_path_or_marker_on_both_sides():
    kernel = ["+@jit.rawkernel()", "+def kernel():", "-    a", "-    b"]
    summary = summarise(
        {"a.py": [*kernel, "+host"], "device/b.py": ["-x"], "gone.py": kernel},
        {"a.py": ["+top", *kernel[:3], "-    c", "+host"], "device/b.py": ["-y", "-z"]},
        exclude=["device/", "rocm/**"],
        markers=["@jit.rawkernel", "@never"],
    )
    assert (summary.base.lines, summary.head, summary.patch) == (
        1,
        Totals(1, 2, 2),
        Totals(1, 1, 1),
    )
    assert summary.unmeasured == summary.shifts == []
    assert summary.notes == [
        "The exclusion 'rocm/**' matches nothing.",
        "The exclusion '@never' matches nothing.",
    ]


@pytest.mark.parametrize(
    ("policy", "partial", "failed", "undecided"),
    [
        ({}, False, False, False),
        ({"patch_target": "50%"}, False, False, False),
        ({"patch_target": " 50.01 %"}, False, True, False),
        ({"project_target": "66.66%"}, False, False, False),
        ({"project_target": "66.67%"}, False, True, False),
        ({"project_target": "Base"}, False, True, False),
        ({"patch_target": "90%", "project_target": "90%"}, True, False, True),
    ],
)
def test_only_a_target_blocks(policy, partial, failed, undecided):
    summary = summarise({"a.py": ["+a"]}, {"a.py": ["+a", "+b", "-c"]}, partial=partial, **policy)
    assert (summary.failed, summary.undecided) == (failed, undecided)


def test_a_patch_with_nothing_coverable_meets_its_target():
    summary = summarise({"a.py": ["-a"]}, {"a.py": ["-a", ".# b"]}, patch_target="100%")
    assert summary.targets[0].met


@pytest.mark.parametrize(
    "table",
    [
        {"patch": "1%"},
        {"patch_target": 80},
        {"project_target": "101%"},
        {"markers": [""]},
        {"exclude": 1},
    ],
)
def test_a_bad_policy_names_its_key(table):
    with pytest.raises(LockstepError, match=f"coverage.{next(iter(table))}:"):
        Policy.from_table(table)
