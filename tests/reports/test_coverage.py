import pytest
from markdown_it import MarkdownIt

from service.analysis.coverage.lines import Totals
from service.analysis.coverage.summary import Cause, PatchedFile, Shift, Summary, Unmeasured
from service.reports import coverage

FAMILIAR = {
    (Totals(192, 19543, 17019), Totals(191, 19260, 16399)): [
        "- Coverage 87.08% 85.14% -1.94%",
        "Files 192 191 -1",
        "Lines 19543 19260 -283",
        "- Hits 17019 16399 -620",
        "- Misses 2524 2861 +337",
    ],
    (Totals(184, 16170, 14984), Totals(185, 16238, 15054)): [
        "+ Coverage 92.66% 92.70% +0.04%",
        "Files 184 185 +1",
        "Lines 16170 16238 +68",
        "+ Hits 14984 15054 +70",
        "+ Misses 1186 1184 -2",
    ],
    (Totals(1, 100_000, 100_000, 4, 4), Totals(1, 100_000, 99_999, 6, 3)): [
        "- Coverage 100.00% 99.99% -0.01%",
        "Files 1 1",
        "Lines 100000 100000",
        "- Hits 100000 99999 -1",
        "- Misses 0 1 +1",
        "Branches 4 6 +2",
        "- Branch hits 4 3 -1",
    ],
}


def crowded(count, name="src/file"):
    paths = [f"{name}{n}.py" for n in range(count)]
    return Summary(
        Totals(1, 10, 5),
        Totals(1, 10, 6),
        Totals(count, count * 4, count),
        patched=[PatchedFile(path, 4, 1, [(1, 2), (9, 9)]) for path in paths],
        unmeasured=[Unmeasured(path, name, 20, 1) for path in paths],
        causes=[Cause("unchanged lines", 0, -1)],
        shifts=[Shift(path, [], [(5, 5)], [], []) for path in paths],
        notes=paths[:3],
        errors=paths[:1],
    )


@pytest.mark.parametrize(("base", "head"), FAMILIAR)
def test_the_diff_block_has_codecovs_figures(base, head):
    block = coverage.markdown(Summary(head, base), 9999).split("```")[1].splitlines()[3:]
    assert [" ".join(line.split()) for line in block if "=" not in line] == FAMILIAR[base, head]


@pytest.mark.parametrize(
    ("patch", "unmeasured", "said"),
    [
        (Totals(1, 2, 2), [], "Every coverable changed line is covered"),
        (Totals(), [], "No changed line is coverable"),
        (Totals(1, 2, 0), [], "Patch coverage is 0.00%: 2 changed lines are not covered"),
        (Totals(), [Unmeasured("a.jl", "f", 1, 1)], "The changed code is not measured"),
        (Totals(1, 2, 2), [Unmeasured("a.jl", "f", 1, 1)], "Some changed code is not measured"),
    ],
)
def test_the_patch_is_told_plainly(patch, unmeasured, said):
    summary = Summary(Totals(1, 2, 2), patch=patch, unmeasured=unmeasured)
    assert said in coverage.markdown(summary, 9999).splitlines()[2]
    assert said in coverage.as_text(summary)


@pytest.mark.parametrize("budget", [0, 300, 1500, 20_000])
def test_it_fits_its_budget_and_counts_what_it_cuts(budget):
    text = coverage.markdown(crowded(2000), budget)
    assert len(text) <= budget
    assert text.count("<details>") == text.count("</details>")
    assert budget < 20_000 or text.count("did not fit") == 3


def test_names_from_a_job_stay_text():
    summary = crowded(2, "<img src=x>|[a](b) @org/team\n# `x` \x1b[2J")
    html = MarkdownIt("commonmark").enable("table").render(coverage.markdown(summary, 60_000))
    assert not any(each in html for each in ("<img", "<a ", "<h1", "<code>x", "@org"))
    assert html.count("<table>") == 4
    assert "\x1b" not in coverage.as_text(summary)


def test_missing_and_unmeasured_lines_are_annotated():
    assert [each[1:] for each in coverage.annotations(crowded(1, "f"))] == [
        (1, 2, "No test runs lines 1 to 2."),
        (9, 9, "No test runs line 9."),
        (20, 20, "Not measured: no report has the function f."),
    ]
