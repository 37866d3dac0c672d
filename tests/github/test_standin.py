"""The stand-in must be able to fail the tests that lean on it."""

import subprocess
import sys

import httpx
import pytest

from service.github.client import GitHub
from service.github.errors import Refused
from service.github.webhook import receive
from tests.support.programs import ROOT, sample


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/statuses/abc", {"state": "neutral"}, "$.state"),
        ("/statuses/abc", {"state": "success", "descripton": ""}, "descripton"),
        ("/check-runs", {"name": "lockstep"}, "head_sha"),
        ("/issues/1/comments", {"body": 1}, "$.body"),
    ],
)
def test_it_holds_requests_to_githubs_description(github, hub, with_token, path, body, cause):
    sample("github/openapi.json")
    with pytest.raises(Refused):
        with_token.repository(hub.name).rest.request("POST", path, body)
    assert cause in github.violations.pop()


def test_it_refuses_a_comment_that_is_too_long(hub, with_token):
    path = f"/issues/{hub.open_pull('feature').number}/comments"
    with pytest.raises(Refused, match="too long"):
        with_token.repository(hub.name).rest.request("POST", path, {"body": "x" * 65_537})


def test_it_runs_as_a_process(hub):
    command = [sys.executable, "-m", "tests.support.github", "--repository", f"o/r={hub.path}"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            control = httpx.Client(base_url=url, trust_env=False, timeout=60)
            state = control.get("/_standin").json()
            made = control.post("/_standin/o/r/open_pull", json={"branch": "feature"}).json()
            (opened,) = receive(made["headers"], made["body"].encode(), state["secret"]).events
            remote = GitHub(url, token=state["token"]).repository("o/r")
            remote.keep_comment(opened.pull.number, "Done")
            (comment,) = control.get("/_standin").json()["repositories"]["o/r"]["comments"]
            assert comment["body"].endswith("Done")
        finally:
            process.kill()
