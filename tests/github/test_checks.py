import contextlib
from typing import get_args

import pytest

from service.github.checks import MAX_ANNOTATIONS, Annotation, Check, State
from service.github.errors import Unavailable
from service.github.webhook import parse

SHA = "a" * 40


def check(state, lines=(), **fields):
    notes = [Annotation(path="a.py", start_line=n, end_line=n, message="Not run") for n in lines]
    return Check(
        **{"name": "lockstep", "title": "A title"} | fields, state=state, annotations=notes
    )


def annotated(run):
    return [note["start_line"] for note in run["annotations"]]


@pytest.fixture
def app(with_app, hub):
    return with_app.repository(hub.name)


def test_only_good_states_let_a_merge_through(hub, remote):
    for state in get_args(State):
        remote.keep_check(SHA, check(state, name=state))
    passing = {n for n, s in hub.checks(SHA).items() if s in ("success", "neutral", "skipped")}
    assert passing == {"success", "neutral", "skipped"}
    assert len(hub.checks(SHA)) == len(get_args(State))


def test_a_status_fits_githubs_limits(hub, with_token):
    title = "🐌" + "slow " * 100
    with_token.repository(hub.name).keep_check(SHA, check("failure", [1], title=title, url="u"))
    (status,) = hub.statuses
    assert status["description"] == title[1:140] + "…"
    assert (status["context"], status["state"], status["target_url"]) == (
        "lockstep",
        "failure",
        "u",
    )


def test_one_run_goes_from_queued_to_done(hub, app):
    for state, shown in [("queued", "queued"), ("running", "in_progress"), ("success", "success")]:
        app.keep_check(SHA, check(state))
        assert hub.checks(SHA) == {"lockstep": shown}
    assert len(hub.check_runs) == 1


@pytest.mark.parametrize(("state", "shown"), [("running", "in_progress"), ("success", "success")])
def test_a_finished_check_can_change(hub, app, state, shown):
    app.keep_check(SHA, check("failure"))
    app.keep_check(SHA, check(state))
    assert hub.checks(SHA) == {"lockstep": shown}


def test_rerun_brings_the_key_back(hub, app):
    app.keep_check(SHA, check("failure", [1], key="build~7"))
    (rerun,) = parse("check_run", hub.rerun(SHA, "lockstep").body)
    assert (rerun.sha, rerun.name, rerun.key) == (SHA, "lockstep", "build~7")


def test_annotations_arrive_once_however_often_they_are_published(hub, app):
    app.keep_check(SHA, check("running"))
    for title in ("First", "Second"):
        app.keep_check(SHA, check("success", range(1, 121), title=title))
    (run,) = hub.check_runs
    assert annotated(run) == list(range(1, 121))
    assert run["output"]["title"] == "Second"


@pytest.mark.parametrize("fault", ["drop", "down"])
@pytest.mark.parametrize("batch", range(3))
def test_annotations_go_on_from_where_they_were_cut_off(github, hub, app, fault, batch):
    github.fail(fault, "(POST|PATCH) .*/check-runs", after=batch)
    with pytest.raises(Unavailable):
        app.keep_check(SHA, check("success", range(1, 121)))
    app.keep_check(SHA, check("success", range(1, 121)))
    (run,) = hub.check_runs
    assert annotated(run) == list(range(1, 121))


def test_changed_annotations_replace_the_old_ones(hub, app):
    for lines in ([1, 2], [2, 3], []):
        app.keep_check(SHA, check("success", lines))
        assert annotated(hub.check_runs[-1]) == lines


def test_too_much_is_cut_and_says_so(hub, app):
    huge = check("success", range(1, 1102), summary="✅" * 30_000, title="t" * 1000)
    app.keep_check(SHA, huge)
    (run,) = hub.check_runs
    assert len(run["annotations"]) == MAX_ANNOTATIONS
    assert run["output"]["summary"].startswith("The first 1,000 of 1,101 annotations are shown")
    assert run["output"]["summary"].endswith("✅\n\n… (cut to fit GitHub's limit)")


def test_a_name_that_is_not_unicode_does_not_stop_the_check(hub, app):
    app.keep_check(SHA, check("failure", summary="caf\udce9.py", title="caf\udce9.py"))
    assert hub.check_runs[0]["output"]["title"] == "caf?.py"


def test_a_retry_loop_ends_with_every_annotation_once(github, hub, app):
    github.fail_at_random(1, 0.4, ("500", "429", "down", "drop"))
    for _ in range(200):
        with contextlib.suppress(Unavailable):
            app.keep_check(SHA, check("success", range(1, 400)))
            break
    (run,) = hub.check_runs
    assert annotated(run) == list(range(1, 400))
