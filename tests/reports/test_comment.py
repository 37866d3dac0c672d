import json
import random
import re
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from pydantic import TypeAdapter

from service.analysis.comparison import Comparison, Row, Verdict
from service.analysis.coverage.lines import Totals
from service.analysis.coverage.summary import Summary
from service.analysis.environment import Difference
from service.analysis.report import JobReport, Report
from service.analysis.tests import Case, classify
from service.reports.build import as_json, as_text
from service.reports.comment import comment
from service.reports.fitting import LIMIT

HEAD, BASE = "a" * 40, "b" * 40
STEADY = Row("steady", Verdict.UNCHANGED, "ns", 100, 100, 1, 0.99, 1.01)
SLOWER = Row("slower", Verdict.REGRESSED, "ns", 150, 100, 1.5, 1.4, 1.6)


def bench(rows, label="bench"):
    return JobReport(label, "passed", measures=True, comparison=Comparison(rows))


def unfolded(text):
    return re.sub(r"<details>.*?</details>", "", text, flags=re.DOTALL)


@pytest.fixture
def report():
    head = [Case("new", "failed", "assert 1 == 2"), Case("old", "failed"), Case("odd", "passed")]
    tests = classify(head, [Case("old", "failed")], {"odd"})
    moved = [Difference("numpy", "2.3", "2.4")]
    jobs = [
        JobReport("lint", "passed"),
        *(JobReport(f"test (v={v})", "failed", tests=tests, differences=moved) for v in (1, 2)),
        JobReport("user", "setup_failed", downstream="o/r"),
        JobReport("other", "failed", downstream="o/s", fails_on_base=True),
        bench([STEADY, SLOWER]),
    ]
    coverage = Summary(head=Totals(files=1, lines=10, hits=9))
    return Report(HEAD, BASE, jobs, "main", 3, "https://ci.invalid/1", coverage=coverage)


def test_the_verdict_leads_and_the_rest_follows_in_order(report):
    text = comment(report)
    assert text.startswith(
        "### ❌ 1 benchmark regressed, 1 unchanged; 1 test newly failing; 4 jobs"
    )
    order = ["3 commits behind main", "**Next:**", "| slower |", "assert 1 == 2", "90.00%"]
    order += ["| Benchmark suite | Current: aaaaaaa | Previous: bbbbbbb | Ratio |"]
    assert sorted(order, key=text.index) == order


def test_only_what_needs_a_look_is_unfolded(report):
    text = comment(report)
    in_view = unfolded(text)
    for quiet in ("| lint |", "| steady |", "| old |", "| odd |"):
        assert quiet in text
        assert quiet not in in_view
    assert in_view.count("❌ new · in test (v=1), test (v=2)") == 1
    assert "| user | ⚠️ would not install, so no test ran |" in in_view
    assert "fails on the base too" in in_view
    assert in_view.count("numpy 2.3 → 2.4") == 1


def test_a_clean_build_is_three_short_paragraphs():
    text = comment(Report(HEAD, BASE, [bench([STEADY]), JobReport("test", "passed")]))
    assert unfolded(text).strip().split("\n\n") == [
        "### ✅ 2 jobs passed; 1 benchmark unchanged",
        "Commit aaaaaaa against bbbbbbb",
        "**Benchmarks** in bench: 1 unchanged",
    ]


@pytest.mark.parametrize(
    ("details", "said"),
    [
        ({"jobs": [bench([SLOWER])]}, "comment `/lockstep accept`"),
        ({"jobs": [replace(bench([SLOWER]), accepted_by="maintainer")]}, "as known by maintainer"),
        ({"awaiting_approval": True}, f"`/lockstep approve {HEAD}`"),
        ({"error": "lockstep.toml: jobs.a: add run"}, "```text\nlockstep.toml: jobs.a: add run"),
        ({"jobs": [JobReport("j", "queued", "no runner has rocm")]}, "no runner has rocm"),
        ({"jobs": [JobReport("j", "infrastructure", seconds=1)]}, "runner fault, not this commit"),
        ({"jobs": [JobReport("j", "infrastructure", "no secret")]}, "could not start | no secret"),
        ({"jobs": [JobReport("j", "failed", fails_on_base=True)]}, "The base fails"),
        ({"jobs": [JobReport("j", "failed", restored=True)]}, "If the job is meant to go"),
        ({"jobs": [JobReport("j", "skipped", "[skip ci] in it", "marker")]}, r"\[skip ci\] in it"),
    ],
)
def test_the_reader_learns_why_and_what_to_do(details, said):
    assert said in unfolded(comment(Report(HEAD, BASE, **details)))


def test_no_command_is_suggested_where_there_is_no_pull_request():
    assert "/lockstep" not in comment(Report(HEAD, BASE, [bench([SLOWER])], takes_commands=False))


def test_five_thousand_benchmarks_fit_with_the_changes_first():
    rows = [Row(f"row/{n}", Verdict.UNCHANGED, "ns", 1, 1, 1, 1, 1) for n in range(4999)]
    text = comment(Report(HEAD, BASE, [bench([*rows, SLOWER])], url="https://ci.invalid/1"))
    assert LIMIT * 0.9 < len(text.encode()) <= LIMIT
    assert text.rindex("| slower |") < text.index("| row/0 |")
    assert f"{4999 - text.count('| row/'):,} more rows did not fit" in text
    assert "(https://ci.invalid/1)" in text


@pytest.mark.parametrize("seed", range(6))
def test_any_flood_fits_and_hides_no_section(seed):
    chance = random.Random(seed)
    filler = chance.choice(["x", "界", "<", "@a"]) * chance.choice([1, 200])
    cases = [Case(f"{n}{filler}", "failed", f"{filler}\n" * 30) for n in range(400)]
    rows = [Row(f"{n}{filler}", Verdict.REGRESSED, "ns", 2, 1, 2) for n in range(300)]
    tests = classify(cases, cases[:100])
    jobs = [JobReport(f"t{n}{filler}", "failed", filler, tests=tests) for n in range(60)]
    jobs += [bench(rows, f"b{n}{filler}") for n in range(chance.choice([1, 30]))]
    text = comment(Report(HEAD, BASE, jobs, notes=[filler] * 50))
    assert len(text.encode()) <= LIMIT
    assert text.count("<details>") == text.count("</details>")
    assert all(line.endswith("|") for line in text.splitlines() if line.startswith("|"))
    for words in ("🔴 regressed", "**300 newly failing tests**", "100 tests already failing"):
        assert words in text
    left_out = re.search(r"(\d+) more failing tests? did not fit", text)
    assert text.count("\n❌ ") + int(left_out[1] if left_out else 0) == 300


def test_what_a_job_wrote_stays_text():
    hostile = "</details><img src=x> [a](http://x) @team | *b*\n# c\n```\n<script>\x1b[2J"
    tests = classify([Case(hostile, "failed", hostile), Case(hostile + "2", "passed", flaky=True)])
    job = JobReport(hostile, "failed", hostile, note=hostile, downstream=hostile, tests=tests)
    jobs = [job, bench([SLOWER], hostile)]
    jobs.append(JobReport("gone", "failed", restored=True, accepted_by=hostile))
    report = Report(HEAD, BASE, jobs, hostile, 1, notes=[hostile])
    html = MarkdownIt("commonmark").enable("table").render(comment(report))
    assert not re.search(r"<(img|a|em|h1|script)\b", html)
    assert html.count("<details>") == html.count("</details>")
    assert "@team" not in re.sub(r"<pre>.*?</pre>", "", html, flags=re.DOTALL)
    assert "\x1b" not in html + as_text(report)


def test_the_terminal_ends_with_the_verdict(report):
    text = as_text(report)
    assert text.endswith(f"\nfailure: {report.summary}")
    assert "failing: new, in test (v=1), test (v=2)\n    assert 1 == 2" in text
    assert "regressed: slower" in text


def test_json_reads_back_as_the_same_report(report):
    document = json.loads(json.dumps(as_json(report)))
    assert (document["conclusion"], document["jobs"][0]["standing"]) == ("failure", "passed")
    assert TypeAdapter(Report).validate_python(document) == report
