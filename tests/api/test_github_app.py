import lxml.html

from tests.support.pipelines import branch, project


def test_the_manifest_flow_gives_an_app_that_publishes_check_runs(server, repo):
    server.env["LOCKSTEP_PUBLIC_URL"] = public = "https://ci.invalid"
    del server.env["LOCKSTEP_GITHUB_TOKEN"], server.env["LOCKSTEP_WEBHOOK_SECRET"]

    def begin(token):
        return server.request("POST", "/setup/github", token=None, data={"token": token})

    assert 'name="token"' in server.request("GET", "/setup/github", token=None).text
    assert (begin("").status_code, begin(server.token("write")).status_code) == (401, 403)
    [form] = lxml.html.fromstring(begin(server.admin).text).forms
    assert f"{public}/webhook" in form.fields["manifest"]
    back = server.http.post(form.action, data=dict(form.fields)).headers["location"]
    back = back.removeprefix(public)
    assert server.request("GET", back + "forged", token=None).status_code == 403
    assert (
        server.request("GET", back, token=None).headers["location"].endswith("/installations/new")
    )
    assert server.request("GET", back, token=None).status_code == 403

    hub = project(server, repo, private=True)
    head = branch(repo)
    server.deliver(hub.open_pull("change"))
    server.published()
    assert hub.checks(head) == {"lockstep": "queued"}
