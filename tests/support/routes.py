"""Every route of the server, who may use it, and a request that reaches it."""

import re
from urllib.parse import quote

from tests.support.dashboard import Scene

# By what a caller needs. "read" is open to anyone where the repository is public.
ROUTES = {
    "nothing": """
        GET /  GET /runners  GET /api/repos  GET /sign-in
    """,
    "no token looked at": """
        GET /health  GET /ready  GET /openapi.json  GET /static/{name}  GET /setup/github
        POST /sign-out  GET /sign-in/github/start
    """,
    "a secret of its own": """
        POST /webhook  POST /setup/github  GET /setup/github/done  GET /sign-in/github
        POST /sign-in
    """,
    "read": """
        GET /api/repos/{owner}/{name}/alerts  GET /api/repos/{owner}/{name}/bisections
        GET /api/repos/{owner}/{name}/builds  GET /api/repos/{owner}/{name}/compare
        GET /api/repos/{owner}/{name}/export  GET /api/repos/{owner}/{name}/series
        GET /api/alerts/{alert_id}  GET /api/bisections/{bisection_id}  GET /api/series/{series_id}
        GET /api/builds/{build_id}  GET /api/builds/{build_id}/comment
        GET /api/builds/{build_id}/jobs  GET /api/builds/{build_id}/report
        GET /api/jobs/{job_id}  GET /api/jobs/{job_id}/attempts  GET /api/jobs/{job_id}/files
        GET /api/jobs/{job_id}/files/{file_id}  GET /api/jobs/{job_id}/log
        GET /api/jobs/{job_id}/measurement  GET /api/jobs/{job_id}/tests
        GET /repos/{owner}/{name}  GET /repos/{owner}/{name}/alerts
        GET /repos/{owner}/{name}/badges/{kind}.svg  GET /repos/{owner}/{name}/benchmarks
        GET /repos/{owner}/{name}/builds  GET /repos/{owner}/{name}/compare
        GET /repos/{owner}/{name}/coverage  GET /repos/{owner}/{name}/subject
        GET /repos/{owner}/{name}/tests  GET /repos/{owner}/{repository}/series
        GET /alerts/{alert_id}  GET /bisections/{bisection_id}  GET /series/{series_id}
        GET /builds/{build_id}  GET /builds/{build_id}/coverage
        GET /jobs/{job_id}  GET /jobs/{job_id}/comparison  GET /jobs/{job_id}/log.txt
        GET /jobs/{job_id}/tests
    """,
    "upload": "POST /api/repos/{owner}/{name}/uploads",
    "write": """
        POST /api/repos/{owner}/{name}/builds  POST /api/repos/{owner}/{name}/bisections
        POST /api/builds/{build_id}/accept  POST /api/builds/{build_id}/approve
        POST /api/builds/{build_id}/cancel  POST /api/builds/{build_id}/rerun
        POST /api/alerts/{alert_id}/dismiss
    """,
    "metrics": "GET /metrics",
    "admin": "GET /api/runners  GET /api/deliveries  GET /api/failing-tasks",
    "runner": "POST /api/runner/lease",
    "lease": """
        POST /api/attempt/heartbeat  PUT /api/attempt/log  PUT /api/attempt/files
        GET /api/attempt/git/{side}/info/refs  POST /api/attempt/git/{side}/git-upload-pack
    """,
    "any lease": "POST /api/attempt/result",
}
NEEDS = {
    route: need for need, text in ROUTES.items() for route in re.findall(r"([A-Z]+) (\S+)", text)
}


def served(app):
    """The application's own list, by verb and path."""
    from fastapi.routing import iter_route_contexts

    routes = iter_route_contexts(app.routes)
    return {(verb, each.path): each for each in routes for verb in each.methods - {"HEAD"}}


class Site(Scene):
    """Something for every route to find, a job that is running included."""

    def __init__(self, server, repo, private=False):
        super().__init__(server, repo, private)
        build = server.builds(head=self.last)[0]
        jobs = server.jobs(build)
        [self.bench], self.test = [job for job in jobs if job["label"] == "bench"], jobs[-1]
        search = server.post("/api/repos/acme/kernels/bisections", good=self.first)
        self.lease = self.runner.take()
        self.values = {
            "owner": "acme",
            "name": "kernels",
            "repository": "kernels",
            "build_id": build["id"],
            "job_id": self.test["id"],
            "file_id": server.get(f"/api/jobs/{self.test['id']}/files")["items"][0]["id"],
            "alert_id": server.get("/api/repos/acme/kernels/alerts")["items"][0]["id"],
            "bisection_id": search["id"],
            "series_id": self.series.rpartition("/")[2],
            "kind": "build",
            "side": "head",
        }

    def path(self, route, /, **changed):
        values = dict(self.values)
        if route.endswith(("/measurement", "/comparison")):
            values["job_id"] = self.bench["id"]
        if route.startswith("/static"):
            values["name"] = "dashboard.css"
        values |= changed
        return re.sub(r"{(\w+)}", lambda found: quote(str(values[found[1]]), safe=""), route)

    def query(self, route):
        """One that passes validation, so that the route itself answers."""
        return {
            "compare": {"base": self.first, "head": self.last},
            "done": {"code": "1"},
            "files": {"kind": "artifact", "path": "file"},
            "log": {"offset": 0},
            "refs": {"service": "git-upload-pack"},
            "series": {"name": "array/scan"},
            "subject": {"commit": self.last},
            "uploads": {"job": "elsewhere", "commit": self.last},
        }.get(route.rpartition("/")[2], {})
