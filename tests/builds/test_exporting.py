import csv
import io
import json
from typing import get_args

import pytest

from service.protocol.export import ExportTable
from tests.support.dashboard import HOSTILE, Scene, junit
from tests.support.history import API
from tests.support.postgres import on_both


@on_both
def test_every_table_agrees_with_the_api_in_both_formats(server, repo):
    scene = Scene(server, repo)
    build = scene.pull_request(failing=["test_slow"])
    tables = {}
    for table in get_args(ExportTable):
        tables[table] = records = server.get(f"{API}/export", table=table, format="json")
        written = server.request("GET", f"{API}/export", params={"table": table}).text
        header, *rows = csv.reader(io.StringIO(written))
        assert header == list(records[0])
        assert rows == [["" if v is None else str(v) for v in r.values()] for r in records]

    def of_pull(table, *columns, **where):
        wanted = (where | {"build": build["id"]}).items()
        return [tuple(r[c] for c in columns) for r in tables[table] if wanted <= r.items()]

    [step] = tables["steps"]
    [alert] = server.get(f"{API}/alerts")["items"]
    assert (step["benchmark"], step["commit"]) == ("array/scan", scene.guilty)
    assert (step["alert"], step["ratio"]) == (alert["id"], pytest.approx(1.3, rel=0.01))
    assert sorted(of_pull("jobs", "state", "attempts", role="head")) == [
        *[("failed", 1)] * 2,
        ("passed", 1),
    ]
    assert of_pull("verdicts", "benchmark", "verdict", base=build["base"]) == [
        ("array/scan", "unchanged"),
        ("array/sort", "regressed"),
        (HOSTILE, "unchanged"),
    ]
    assert of_pull("tests", "test", "seconds", outcome="failed") == [("test_slow", 9)] * 2
    [file] = [r for r in tables["coverage"] if r["commit"] == scene.last]
    assert {"file": "src/scan.py", "lines": 4, "hits": 3, "missing": "4"}.items() <= file.items()

    ours = [
        r for r in tables["samples"] if r["build"] == build["id"] and r["benchmark"] == "array/sort"
    ]
    assert {each["pull_request"] for each in ours} == {build["pull_request"]}
    rows = server.get(f"/api/jobs/{ours[0]['job_id']}/measurement")["benchmarks"]
    [generations] = [row["generations"] for row in rows if row["name"] == "array/sort"]
    assert [(r["generation"], r["commit"], round(r["value"], 6)) for r in ours] == [
        (number, build[side], round(value, 6))
        for number, generation in enumerate(generations)
        for side in ("base", "head")
        for value in generation[side]
    ]


@on_both
def test_an_uploads_samples_or_else_its_values(history, service):
    first, second = history.commits(2)
    timed = {"results": [{"command": "=scan", "mean": 2, "median": 2, "times": [1, 2, 3]}]}
    history.upload(first, json.dumps(timed).encode())
    history.upload(second, {"sort": 5})
    written = service.run("export", "--table", "samples", "--job", "bench").stdout
    rows = csv.DictReader(io.StringIO(written))
    assert [(row["commit"], row["benchmark"], float(row["value"])) for row in rows] == [
        *((first, "'=scan", ns) for ns in (1e9, 2e9, 3e9)),
        (second, "sort", 5),
    ]


def test_an_uploads_verdicts_name_the_run_that_they_are_against(history, service):
    *earlier, last = history.commits(13)
    history.fill(earlier, scan=100)
    history.upload(last, {"scan": 200})
    written = service.run("export", "--table", "Verdicts", "--format", "json").stdout
    first, *_, final = [(r["commit"], r["base"], r["verdict"]) for r in json.loads(written)]
    assert first == (earlier[0], None, "added")
    assert final == (last, earlier[-1], "regressed")


def test_a_tiny_value_keeps_every_digit(history, service):
    history.upload(*history.commits(1), {"error": (1.2345678901234e-14, "norm")})
    assert service.get(f"{API}/export", format="json")[0]["value"] == 1.2345678901234e-14


def test_a_job_that_selects_nothing_is_refused(history, service):
    history.upload(*history.commits(1), {"scan": 1})
    history.upload(*history.commits(1), junit(), job="test")
    for table, job, cause in [
        ("history", "test", "in the table history, no job is named 'test'"),
        ("history", "bnech", "no job is named 'bnech'; there are: 'bench'"),
        ("coverage", "bench", "it takes no job"),
    ]:
        done = service.run("export", "--table", table, "--job", job)
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr
        refusal = service.request("GET", f"{API}/export", params={"table": table, "job": job})
        assert (refusal.status_code, cause in refusal.text) == (400, True)


def test_verdicts_outlive_their_commit(history, service):
    history.upload(*history.commits(1), {"scan": 1})
    history.repo.git("switch", "--quiet", "--create", "topic")
    lost = history.repo.commit({"file": "1"})
    build = history.send(lost, {"scan": 1, "sort": 1}, branch="topic").json()["build"]
    service.concluded({"id": build})
    history.repo.git("switch", "--quiet", "main")
    history.repo.git("branch", "--delete", "--force", "topic")
    history.repo.git("reflog", "expire", "--expire=now", "--all")
    history.repo.git("prune")
    service.run("backup", "backup.db", check=True)
    restored = {"LOCKSTEP_DATA_DIR": str(service.folder / "restored")}
    service.run("restore", "backup.db", env=restored, check=True)
    done = service.run("export", "--table", "verdicts", "--format", "json", env=restored)
    records = json.loads(done.stdout)
    assert [r["benchmark"] for r in records if r["commit"] == lost] == ["scan", "sort"]
