import csv
import io
import json

from tests.support.dashboard import Scene
from tests.support.history import API
from tests.support.postgres import on_both


def test_both_sides_of_a_pull_requests_samples(server, repo):
    build = Scene(server, repo).pull_request()
    records = server.get(f"{API}/export", samples=True, format="json")
    ours = [r for r in records if r["build"] == build["id"] and r["benchmark"] == "array/sort"]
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
    written = service.run("export", "--samples", "--job", "bench").stdout
    rows = csv.DictReader(io.StringIO(written))
    assert [(row["commit"], row["benchmark"], float(row["value"])) for row in rows] == [
        *((first, "'=scan", ns) for ns in (1e9, 2e9, 3e9)),
        (second, "sort", 5),
    ]
