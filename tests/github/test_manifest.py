import json

import httpx
import pytest

from service.github import manifest
from service.github.checks import Check
from service.github.client import GitHub
from service.github.errors import Refused, Unavailable
from service.github.webhook import PAYLOADS

HERE = "https://ci.example.com"


def make_form(client, **options):
    urls = {"public_url": HERE, "redirect_url": f"{HERE}/made", "sign_in_url": f"{HERE}/signed-in"}
    return manifest.form(client, **{"webhook_url": f"{HERE}/webhook"} | urls | options, state="a&b")


def test_a_new_app_can_do_its_work(github, hub):
    anonymous = GitHub(github.url)
    form = make_form(anonymous, organization="Example")
    assert form.action.startswith(f"{github.url}/organizations/Example/settings/apps/new?")
    posted = httpx.post(form.action, data={"manifest": form.manifest}, trust_env=False)
    back = httpx.URL(posted.headers["location"])
    assert (back.path, back.params["state"]) == ("/made", "a&b")

    created = manifest.convert(anonymous, back.params["code"])
    assert created.webhook_secret == github.secret and github.secret not in repr(created)
    hub.private = True
    remote = GitHub(github.url, app_id=created.id, private_key=created.pem).repository(hub.name)
    remote.keep_comment(hub.open_pull("feature").number, "Done")
    remote.keep_check("a" * 40, Check(name="lockstep", state="success", title="Done"))
    assert hub.comments(1) and hub.checks("a" * 40) and remote.clone_token()

    with pytest.raises(Refused, match="works once"):
        manifest.convert(anonymous, back.params["code"])


def test_it_asks_for_the_events_that_are_read_and_cannot_push(with_token):
    asked = json.loads(make_form(with_token).manifest)
    always_sent = {"ping"}
    assert set(asked["default_events"]) == PAYLOADS.keys() - always_sent
    assert asked["default_permissions"]["contents"] == "read"


def test_an_app_for_polling_has_no_webhook(with_token):
    asked = json.loads(make_form(with_token, webhook_url=None).manifest)
    assert not asked.keys() & {"hook_attributes", "default_events"}


def test_the_code_stays_out_of_errors(github, with_token):
    github.fail("500")
    with pytest.raises(Unavailable, match="/app-manifests/CODE/conversions"):
        manifest.convert(with_token, "5ec2e7")
