"""Results from another CI: their comment, and the history that they make."""

import json

import pytest

from tests.support.history import API, result_file
from tests.support.postgres import on_both


def rows(report):
    [job] = report["jobs"]
    return {row["name"]: row for row in job["comparison"]["rows"]}


def junit(**outcomes):
    cases = (f'<testcase name="{name}">{inner}</testcase>' for name, inner in outcomes.items())
    return f"<testsuite>{''.join(cases)}</testsuite>".encode()


def branch(history, name, start="main"):
    history.repo.git("checkout", "--quiet", "-B", name, start)
    return history.repo.commit(message=f"Work on {name}")


@on_both
def test_a_pull_request_is_judged_by_main_up_to_its_base_and_never_joins_it(history, service, repo):
    main = history.commits(12)
    history.fill(main, scan=100, sort=100)
    first = branch(history, "slower")
    number = history.hub.open_pull("slower").number
    repo.git("checkout", "--quiet", "main")
    history.fill(history.commits(4), scan=100, sort=88)
    history.upload(first, {"scan": 150, "sort": 100}, pull_request=number)
    repo.git("checkout", "--quiet", "slower")
    second = repo.commit()
    history.hub.update_pull(number)

    (service.folder / "out.json").write_bytes(result_file({"scan": (0.15, "us"), "sort": 100}))
    buildkite = {"BUILDKITE": "true", "BUILDKITE_PULL_REQUEST": str(number)}
    env = buildkite | {"LOCKSTEP_TOKEN": service.token("upload")}
    done = service.run(
        "upload", "acme/kernels", service.folder / "out.json", cwd=repo.path, env=env
    )
    assert done.returncode == 0, done.stderr
    report = service.report({"id": int(done.stdout)})
    assert (report["base"], report["conclusion"]) == (main[-1], "failure")
    assert rows(report)["scan"]["ratio"] == pytest.approx(1.5, rel=0.01)
    assert [row["verdict"] for row in rows(report).values()] == ["regressed", "unchanged"]

    history.upload(first, {"scan": 151, "sort": 100}, pull_request=number, job="late")
    comment = service.final_comment(history.hub, number)
    assert "regressed" in comment and second[:7] in comment
    assert max(history.series("scan")["points"]["value"]) < 101


@on_both
def test_history_follows_ancestry_through_late_runs_repeats_and_a_force_push(history, repo):
    commits = history.commits(4)
    for index in 3, 0, 2, 1, 2:
        history.upload(commits[index], {"scan": index + 1})
    assert history.series("scan")["points"]["value"] == [1, 2, 3, 4]
    assert len(history.service.builds()) == 4

    again = history.upload(commits[2], {"scan": 6})
    assert (again["base"], rows(again)["scan"]["ratio"]) == (commits[1], 3)
    repo.git("reset", "--hard", commits[1])
    [rewritten] = history.commits(1)
    history.upload(rewritten, {"scan": 9})
    points = history.series("scan")["points"]
    assert (points["commit"], points["value"]) == ([*commits[:2], rewritten], [1, 2, 9])


def test_a_stand_in_for_the_base_is_named_and_never_fails_the_check(history):
    *measured, base, head = history.commits(13)
    history.fill(measured, scan=100)
    report = history.upload(head, {"scan": 200})
    assert (rows(report)["scan"]["verdict"], report["conclusion"]) == ("regressed", "neutral")
    assert f"{measured[-1][:7]} stands in" in report["jobs"][0]["comparison"]["notes"][0]
    history.fill([base], scan=100)
    assert history.service.concluded(history.service.builds(head=head)[0])
    assert history.upload(head, {"scan": 200})["conclusion"] == "failure"


@pytest.mark.parametrize("machine", [{"device": "T4"}, {"driver": "590"}])
def test_another_machine_is_named_as_not_comparable(history, machine):
    *main, head = history.commits(12)
    usual = {"device": "H100", "driver": "580"}
    for commit in main:
        history.send(commit, {"scan": 100}, **usual)
    report = history.upload(head, {"scan": 200}, **usual | machine)
    assert (rows(report)["scan"]["verdict"], rows(report)["scan"]["ratio"]) == ("inconclusive", 2)
    assert "not comparable" in report["jobs"][0]["comparison"]["notes"][0]
    assert report["conclusion"] == "neutral"


def test_an_alias_joins_a_renamed_benchmark_and_can_be_taken_back(history, repo):
    *main, renamed = history.commits(12)
    history.fill(main, cumsum=100)
    found = rows(history.upload(renamed, {"scan": 100}))
    assert (found["cumsum"]["verdict"], found["scan"]["verdict"]) == ("removed", "added")

    repo.commit({"lockstep.toml": '[aliases]\ncumsum = "scan"'})
    history.fill(history.commits(1), scan=100)
    assert len(history.series("scan")["points"]["value"]) == 13
    assert [each["name"] for each in history.service.get(f"{API}/series")["items"]] == ["scan"]
    assert (
        rows(history.upload(history.commits(1)[0], {"scan": 120}))["scan"]["verdict"] == "regressed"
    )

    repo.commit({"lockstep.toml": None})
    history.fill(history.commits(1), scan=100)
    assert len(history.series("cumsum")["points"]["value"]) == 11


def test_tests_and_coverage_get_their_sections_even_if_the_base_comes_last(history, repo):
    base = repo.commit({"lib.py": "a = 1\nb = 2\n"})
    head = branch(history, "change")
    number = history.hub.open_pull("change").number
    lcov = "SF:lib.py\nDA:1,1\nDA:2,{}\nend_of_record\n".format
    failing = "<failure message='no'/>"
    history.upload(head, junit(old=failing, new=failing), job="tests", pull_request=number)
    history.upload(head, lcov(0).encode(), job="cover", pull_request=number)
    history.upload(base, junit(old=failing, new=""), job="tests")
    history.upload(base, lcov(1).encode(), job="cover")
    comment = history.service.final_comment(history.hub, number)
    assert "1 test newly failing" in comment and "-50.00%" in comment


def test_an_upload_joins_the_build_that_a_webhook_began(history, service, repo):
    repo.commit({"lockstep.toml": '[jobs.test]\nrun = "true"'})
    head = branch(history, "change")
    number = service.deliver(history.hub.open_pull("change")).number
    report = history.upload(head, {"scan": 1}, pull_request=number)
    assert [job["label"] for job in report["jobs"]] == ["test", "bench"]
    refused = history.send(head, junit(a=""), job="test", pull_request=number)
    assert refused.status_code == 400 and "another name" in refused.text


def test_a_refused_upload_names_its_cause_and_stores_nothing(history, service):
    [commit] = history.commits(1)
    for response, status, said in [
        (history.send(commit, junit(a=""), {"sort": -1}), 400, "'sort': a time"),
        (history.send(commit, {"a": 1}, {"a": 2}), 400, "same benchmark"),
        (history.send(commit), 400, "multipart"),
        (history.send("f" * 40, {"a": 1}), 400, "no commit"),
        (history.send("--all", {"a": 1}), 422, "commit"),
        (history.send(commit, {"a": 1}, token=None), 401, "upload"),
        (history.send(commit, {"a": 1}, token=service.token("read")), 403, "upload"),
    ]:
        assert (response.status_code, said in response.text) == (status, True), response.text
    assert service.builds() == service.get(f"{API}/series")["items"] == []


def test_github_actions_must_check_out_the_pull_requests_own_commit(history, service, repo):
    head = branch(history, "change")
    number = history.hub.open_pull("change").number
    merge = repo.commit(message="The merge that GitHub makes")
    pull = {"number": number, "head": {"sha": head, "ref": "change"}, "base": {"ref": "main"}}
    (service.folder / "event.json").write_text(json.dumps({"pull_request": pull}))
    (repo.path / "out.json").write_bytes(result_file({"scan": 1}))
    env = {"GITHUB_ACTIONS": "true", "GITHUB_SHA": merge, "LOCKSTEP_URL": service.url}
    env["GITHUB_EVENT_PATH"] = str(service.folder / "event.json")
    assert (
        "head.sha"
        in service.run("upload", "acme/kernels", "out.json", cwd=repo.path, env=env).stderr
    )
    repo.git("checkout", "--quiet", head)
    assert service.run("upload", "acme/kernels", "out.json", cwd=repo.path, env=env).returncode == 0
    assert "added" in service.final_comment(history.hub, number)


def test_the_default_job_gives_way_to_uploads_whichever_comes_first(history, service):
    for name, upload_first in ("one", False), ("two", True):
        head = branch(history, name)
        opened = history.hub.open_pull(name)
        if not upload_first:
            service.deliver(opened)
        history.upload(head, {name: 1}, pull_request=opened.number)
        if upload_first:
            service.deliver(opened)
        assert "1 added" in service.final_comment(history.hub, opened.number)
