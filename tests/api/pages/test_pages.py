"""Every page, over HTTP. The pages are found by following links."""

import html
import re
from urllib.parse import urlencode

import pytest

from tests.support.dashboard import HOSTILE, ROOT, Scene
from tests.support.history import History
from tests.support.pipelines import branch, project
from tests.support.postgres import on_postgres

BADGES = [f"{ROOT}/badges/{kind}.svg" for kind in ("build", "benchmarks", "coverage")]
NASTY = ["a\0b", "-1", "9" * 30, "2147483647", "--all", "../..", HOSTILE]


def text(server, path, token=True):
    response = server.request("GET", path, token=token, follow_redirects=True)
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def crawl(server, *starts):
    """Each response by its path. Of paths that differ only in their numbers, a few are enough."""
    found, waiting, kinds = {}, list(starts), []
    while waiting:
        path = waiting.pop(0)
        kind = re.sub(r"(?<==)[^&]*|\d+", "", path)
        if path not in found and kinds.count(kind) < 2:
            kinds.append(kind)
            found[path] = response = server.request("GET", path, follow_redirects=True)
            links = re.findall(r'(?:href|src)="(/[^"#]*)', response.text)
            waiting += [html.unescape(link) for link in links if "/setup" not in link]
    return found


@on_postgres
def test_every_link_works_shows_a_jobs_text_as_text_and_is_private(server, repo):
    scene = Scene(server, repo, private=True)
    build = scene.pull_request(failing=[HOSTILE])
    server.post(f"/api{ROOT}/bisections", good=scene.first)
    pages = crawl(server, "/", f"/builds/{build['id']}", f"{ROOT}/subject?commit=a", *BADGES)
    assert len(pages) > 50
    elsewhere = server.token("read", server.add(repo, "acme/other").name)
    for path, response in pages.items():
        assert response.status_code == 200, path
        if response.headers["content-type"].startswith("text/html"):
            assert "<img src=x" not in response.text, path
            assert "default-src 'none'" in response.headers["content-security-policy"]
        if not path.startswith("/static/"):
            for token in (None, elsewhere):
                closed = server.request("GET", path, token=token)
                if path in ("/", "/runners"):
                    assert not re.search("kernels|gpu-1|bench", closed.text), path
                else:
                    assert closed.status_code == 404, path


@on_postgres
def test_no_bad_query_is_a_server_error(server, repo):
    scene = Scene(server, repo)
    queries = {
        f"{ROOT}/alerts": ["all", "page"],
        f"{ROOT}/benchmarks": ["track", "find", "under", "page"],
        f"{ROOT}/series": ["name"],
        f"{ROOT}/subject": ["commit"],
        f"{ROOT}/compare": ["base", "head", "job", "device", "format"],
        f"{ROOT}/builds": ["branch", "pull_request", "before"],
        f"{ROOT}/tests": ["job", "find", "test"],
        "/builds/1/coverage": ["path", "page"],
        "/jobs/1": ["attempt"],
        "/jobs/1/log.txt": ["attempt"],
        "/jobs/2/tests": ["find", "page"],
        "/sign-in": ["next"],
        "/sign-in/github": ["state"],
    }
    for path, names in queries.items():
        for query in ({"head": scene.last, name: value} for name in names for value in NASTY):
            response = server.request("GET", f"{path}?{urlencode(query)}")
            assert response.status_code < 500, (path, query)
            assert "<img src=x" not in response.text


def test_the_pages_say_what_happened(server, repo):
    scene = Scene(server, repo)
    build = scene.pull_request()
    overview = text(server, ROOT)
    assert "1 open regression" in overview and "75.00%" in overview and "Re-sort" in overview
    assert re.search(r"Launch three kernels 1 slower .* array/scan .*\+30\.0%", overview)
    assert [text(server, badge, None) for badge in BADGES] == [
        "build passing",
        "benchmarks 1 regression",
        "coverage 75.00%",
    ]

    tests = text(server, f"{ROOT}/tests")
    assert re.search("Flaky .* test_unsteady on 1 commit Slowest test_slow 9.0 s", tests)
    assert "2 passed, 0 failed, 1 flaky" in text(server, f"{ROOT}/tests?test=test_unsteady")

    coverage = f"/builds/{build['id']}/coverage"
    assert "src/ 1 of 1 missed 5 2 60.00%" in text(server, coverage)
    source = server.request("GET", f"{coverage}?path=src/scan.py").text
    marks = re.findall(r'id="L\d+" class="([^"]*)"', source)
    assert marks == ["covered", "covered", "covered", "missed", "missed changed"]
    assert server.request("GET", f"{coverage}?path=lockstep.toml").status_code == 404

    assert "Launch three kernels" in text(server, f"{ROOT}/compare?head={scene.guilty[:8].upper()}")
    span = f"{ROOT}/compare?base={scene.first}&head={scene.last}"
    assert "1 regressed, 2 unchanged" in text(server, span)
    assert "against v1.0" in text(server, span.replace(scene.first, "v1.0"))
    rows = server.get(f"{ROOT}/compare", base=scene.first, head=scene.last, format="json")
    assert rows["benchmarks"][0]["ratio"] == pytest.approx(1.3, abs=0.01)
    assert server.request("GET", f"{span}&format=csv").text.startswith("name,unit,current")


def test_accept_covers_only_the_runs_that_its_page_showed(server, repo):
    scene = Scene(server, repo)
    build = scene.pull_request()
    path = f"/builds/{build['id']}"

    def form():
        return dict(re.findall(r'name="(seen_at)" value="(.*?)"', server.request("GET", path).text))

    stale = form()
    server.request("POST", f"/api{path}/rerun", json={"job": "bench"})
    scene.work(build, {"array/sort": 3})
    refused = server.request("POST", f"/api{path}/accept", json=stale)
    assert "bench has run since" in refused.text
    assert server.get(f"/api{path}")["accepted_by"] is None
    assert server.request("POST", f"/api{path}/accept", json=form()).status_code == 204


def test_a_test_that_passes_when_run_again_is_flaky(server, repo):
    scene = Scene(server, repo)
    build = scene.pull_request(failing=["test_quick"])
    assert "test_quick on 1 commit" not in text(server, f"{ROOT}/tests?all=1")
    server.post(f"/api/builds/{build['id']}/rerun", job="test")
    scene.work(build, {})
    assert "test_quick on 1 commit" in text(server, f"{ROOT}/tests?all=1")
    assert "test_quick on 1 commit" not in text(server, f"{ROOT}/tests")


def test_the_queue_says_why_a_job_waits_and_the_runners_how_they_are(server, repo):
    scene = Scene(server, repo)
    server.scripted(name="spare", fault="no device at /dev/nvidia0").ask()
    server.post(f"/api{ROOT}/builds")
    scene.runner.take()
    shown = text(server, "/runners")
    assert re.search(r"gpu-1 .* busy 1 . Test card bench acme/kernels .* ±0\.\d\d%", shown)
    assert "spare faulty no device" in shown and "1 runner could take it, once free" in shown
    public = text(server, "/runners", token=None)
    assert "gpu-1" in public and "spare" not in public


def test_an_empty_install_says_what_to_do_next(server, repo):
    assert "lockstep repo add" in text(server, "/", token=None)
    assert "lockstep runner" in text(server, "/runners")
    project(server, repo)
    assert "lockstep submit acme/kernels" in text(server, ROOT)
    assert "lockstep import" in text(server, f"{ROOT}/benchmarks")
    assert "junit =" in text(server, f"{ROOT}/tests")
    assert "coverage =" in text(server, f"{ROOT}/coverage")
    assert text(server, BADGES[0]) == "build no data"
    assert all(each.status_code == 200 for each in crawl(server, ROOT).values())


def test_a_large_uploaded_suite_is_paged_searched_and_light(server, repo):
    history = History(server, repo)
    names = [f"group{index // 100}/size{index % 100}" for index in range(450)]
    history.fill(history.commits(3), **dict.fromkeys(names, 1000), **{"zero": 0, "/": 5})
    history.upload(branch(repo), dict.fromkeys(names, 1000))
    history.settle()
    pages = crawl(server, ROOT)
    assert {response.status_code for response in pages.values()} == {200}
    assert max(response.num_bytes_downloaded for response in pages.values()) < 60_000

    def listed(query):
        found = server.request("GET", f"{ROOT}/benchmarks?{query}").text
        return re.findall(r'href="/series/\d+">([^<]*)', found)

    assert [len(listed(f"page={page}")) for page in (1, 2, 3, 4)] == [200, 200, 52, 0]
    assert listed("under=group4/") == [f"size{index}" for index in range(50)]
    assert listed("find=SIZE99+group3") == ["size99"]
    parts = (server.request("GET", f"/jobs/4/comparison?format={f}").text for f in ("page", "rows"))
    assert [part.count("<tr class=") for part in parts] == [200, 252]
