import csv
import io
import json
import subprocess
import sys

import pytest

from service.formats import action_history
from tests.support.history import API
from tests.support.postgres import on_both
from tests.support.programs import ROOT, sample


def data_js(entries, tool="julia"):
    """Each entry is a commit, its benchmarks' times, and their `extra`."""
    runs = [
        {
            "commit": {"id": commit},
            "date": 1.7e12 - number,
            "tool": tool,
            "benches": [
                {"name": name, "value": value, "unit": "ns", "extra": extra}
                for name, value in values.items()
            ],
        }
        for number, (commit, values, extra) in enumerate(entries)
    ]
    return "window.BENCHMARK_DATA = " + json.dumps({"entries": {"Benchmarks": runs}})


def load(service, text, *options):
    (service.folder / "data.js").write_text(text)
    return service.run("import", "acme/kernels", "data.js", *options)


@on_both
def test_an_import_is_safe_to_repeat_and_the_next_run_continues_it(history, service, repo):
    *main, head = history.commits(13)
    repo.git("checkout", "--quiet", "-b", "side")
    [side] = history.commits(1)
    commits = ["a" * 40, main[1], main[0], side, *main[2:]]
    text = data_js([(commit, {"=scan": 100 + i % 2 / 10}, "") for i, commit in enumerate(commits)])
    done = load(service, text)
    assert done.stdout == "bench: 13 runs, 13 new\n" and "first-parent line: 1 run" in done.stderr

    report = history.upload(head, {"=scan": 120}, device="H100")
    assert report["jobs"][0]["comparison"]["rows"][0]["verdict"] == "regressed"
    assert load(service, text).stdout == "bench: 13 runs, 0 new\n"
    series = history.series("=scan")
    assert series["series"]["device"] == "H100"
    assert series["points"]["commit"] == ["a" * 40, *main, head]

    paged, path = [], f"/api/series/{series['series']['id']}?limit=5"
    while path:
        page = service.request("GET", path).json()
        paged, path = page["points"]["commit"] + paged, page["next"]
    assert paged == series["points"]["commit"]

    exported = service.run("export", text=False).stdout.decode()
    assert exported == service.request("GET", f"{API}/export").text
    rows = list(csv.DictReader(io.StringIO(exported)))
    assert [float(row["value"]) for row in rows] == series["points"]["value"]
    assert {row["benchmark"] for row in rows} == {"'=scan"}
    records = json.loads(service.run("export", "acme/kernels", "--format", "json").stdout)
    assert (len(records), records[-1]["benchmark"], records[-1]["value"]) == (14, "=scan", 120)


def test_variants_that_alternate_are_kept_apart(history, service):
    extras = ["Julia 1.10", "Julia 1.11"] * 3
    text = data_js([(f"{i:040}", {"scan": 100 + 50 * (i % 2)}, e) for i, e in enumerate(extras)])
    assert load(service, text).returncode == 0
    assert history.series("scan", job="bench")["points"]["value"] == [150] * 3
    assert history.series("scan", job="bench (extra=Julia 1.10)")["points"]["value"] == [100] * 3
    named = load(service, text, "--variant", "Julia 1.10=bench (julia=1.10)")
    assert "bench (julia=1.10): 3 runs, 3 new" in named.stdout


def test_a_variant_that_no_job_continues_has_steps_and_no_alert(history, service):
    entries = [
        (f"{i:040}", {"scan": 100 + 50 * (i >= 20)}, "new" if i % 2 else "old") for i in range(40)
    ]
    load(service, data_js(entries))
    [step] = history.series("scan", job="bench (extra=old)")["steps"]
    assert (step["commit"], step["alert_id"]) == (f"{20:040}", None)
    assert [alert["commit"] for alert in history.alerts(open=True)] == [f"{21:040}"]


def test_the_first_device_to_be_named_continues_it_even_after_a_run_with_none(history, service):
    old, unnamed, named, other = history.commits(4)
    load(service, data_js([(old, {"scan": 100}, "")]))
    history.upload(unnamed, {"scan": 100})
    history.upload(named, {"scan": 100}, device="H100")
    history.upload(other, {"scan": 100}, device="T4")
    assert history.series("scan", device="H100")["points"]["commit"] == [old, unnamed, named]


def test_the_built_in_suite_does_not_continue_it_unasked(history, service):
    load(service, data_js([(history.root, {"array/broadcast": 100}, "")]))
    [tip] = history.commits(1)
    service.deliver(history.hub.push())
    assert service.jobs(service.builds(head=tip)[0]) == []


def test_a_bad_entry_is_named_and_nothing_is_stored(history, service):
    done = load(service, data_js([("a" * 40, {"scan": 1}, ""), ("b" * 40, {"scan": -1}, "")]))
    assert done.returncode == 2 and "entry 2: 'scan'" in done.stderr
    assert service.run("export", "--format", "json").stdout == "[]\n"


def test_a_private_repositorys_history_stays_hidden(service, repo):
    repo.commit()
    service.add(repo, private=True)
    load(service, data_js([(f"{i:040}", {"a": 100 + 50 * (i > 9)}, "") for i in range(20)]))
    own = "series", "alerts", "bisections", "export", f"compare?base={1:040}&head={2:040}"
    for path in "/api/series/1", "/api/alerts/1", *(f"{API}/{each}" for each in own):
        statuses = [service.request("GET", path, token).status_code for token in (True, None)]
        assert statuses == [200, 404], path


@pytest.mark.parametrize(
    "tool, benches, expected",
    [
        ("pytest", [("a", 500, "iter/sec")], ("a", 2e6, "ns", False)),
        (
            "googlecpp",
            [("a_median", 2, "us/iter"), ("a_stddev", 1, "us/iter")],
            ("a", 2e3, "ns", False),
        ),
        ("customBiggerIsBetter", [("a", 5, "MB")], ("a", 5, "MB", True)),
    ],
)
def test_imported_values_match_what_the_tools_own_file_gives(tool, benches, expected):
    rows = [dict(zip(("name", "value", "unit"), each, strict=True)) for each in benches]
    entry = {"commit": {"id": "a" * 40}, "date": 0, "tool": tool, "benches": rows}
    text = f"\ufeffwindow.BENCHMARK_DATA={json.dumps({'entries': {'a': [entry]}})};\r\n"
    [past] = action_history.read(text.encode(), "data.js")
    [result] = past.run.results
    assert (result.name, result.value, result.unit, result.higher_is_better) == expected


@pytest.mark.parametrize(
    "name, runs, benchmarks",
    [
        (
            "cuda",
            {"bench": 81, "bench (extra=Julia 1.10)": 173, "bench (extra=Julia 1.11)": 78},
            56,
        ),
        ("amdgpu", {"bench": 53}, 77),
    ],
)
def test_real_histories(history, service, name, runs, benchmarks):
    done = service.run("import", "acme/kernels", sample(f"samples/history/{name}-jl.data.js"))
    assert done.stdout.splitlines() == [f"{job}: {n} runs, {n} new" for job, n in runs.items()]
    points = history.series("kernel/launch", job="bench")["points"]
    assert len(points["value"]) == runs["bench"]
    base, head = points["commit"][-2:]
    rows = service.get(f"{API}/compare", base=base, head=head)["benchmarks"]
    [launch] = [row for row in rows if row["name"] == "kernel/launch"]
    assert (len(rows), launch["ratio"]) == (benchmarks, points["value"][-1] / points["value"][-2])


def test_the_manuals_pandas_example(history, service):
    commits = history.commits(5)
    load(service, data_js([(commit, {"scan": 7 * n}, "") for n, commit in enumerate(commits)]))
    example = (ROOT / "docs/history.md").read_text().split("```python")[1].partition("```")[0]
    env = {"LOCKSTEP_URL": service.url, "LOCKSTEP_TOKEN": service.token("read")}
    printed = subprocess.check_output([sys.executable, "-c", example], env=env, text=True)
    assert f"{commits[-1]}    14.0" in printed
