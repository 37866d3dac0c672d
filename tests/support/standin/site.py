"""What GitHub serves outside its API: sign-in, App creation and git."""

import base64
import email
import json
import os
import secrets
import subprocess
from urllib.parse import parse_qsl, urlencode

from tests.support.standin.routes import Grant, Refusal


def answer(standin, method, url, headers, body):
    query = dict(parse_qsl(url.query))
    if url.path == "/login/oauth/authorize":
        return _authorize(standin, query)
    if url.path == "/login/oauth/access_token":
        return 200, _exchange(standin, json.loads(body)), {}
    if url.path.endswith("/settings/apps/new") and method == "POST":
        return _create_app(standin, query, json.loads(dict(parse_qsl(body.decode()))["manifest"]))
    if ".git/" in url.path:
        return _git(standin, method, url, headers, body)
    raise Refusal(404, "Not Found")


def _redirect(url, code, query):
    location = f"{url}?{urlencode({'code': code, 'state': query.get('state', '')})}"
    return 302, None, {"Location": location}


def _authorize(standin, query):
    """Whoever is `standin.browsing_as` agrees at once."""
    if query["client_id"] != standin.client_id:
        raise Refusal(404, "Not Found")
    code = secrets.token_hex(10)
    standin.sign_ins[code] = standin.browsing_as
    return _redirect(query["redirect_uri"], code, query)


def _exchange(standin, asked):
    if (asked["client_id"], asked["client_secret"]) != (standin.client_id, standin.client_secret):
        return {"error": "incorrect_client_credentials"}
    if asked["code"] not in standin.sign_ins:
        said = "The code passed is incorrect or expired."
        return {"error": "bad_verification_code", "error_description": said}
    token = f"ghu_{secrets.token_hex(18)}"
    standin.grants[token] = Grant(standin.sign_ins.pop(asked["code"]), {})
    return {"access_token": token, "token_type": "bearer"}


def _create_app(standin, query, manifest):
    if "url" not in manifest:
        raise Refusal(422, "The manifest has no url")
    code = secrets.token_hex(20)
    standin.manifests[code] = manifest
    return _redirect(manifest["redirect_url"], code, query)


def _git(standin, method, url, headers, body):
    name, _, rest = url.path[1:].partition(".git/")
    hub = standin.repositories.get(name.lower())
    basic = base64.b64decode(headers.get("Authorization", "").partition(" ")[2]).decode()
    grant = standin.grant_of(basic.partition(":")[2])
    if not hub or (hub.private and not (grant and grant.allows(hub, "contents", "read"))):
        raise Refusal(401, "Repository not found", {"WWW-Authenticate": 'Basic realm="GitHub"'})
    variables = {
        "GIT_PROJECT_ROOT": str(hub.path),
        "GIT_HTTP_EXPORT_ALL": "1",
        "PATH_INFO": f"/{rest}",
        "QUERY_STRING": url.query,
        "REQUEST_METHOD": method,
        "CONTENT_TYPE": headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
        "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
    }
    done = subprocess.run(
        ["git", "http-backend"], input=body, env=os.environ | variables, capture_output=True
    )
    head, _, content = done.stdout.partition(b"\r\n\r\n")
    reply = dict(email.message_from_bytes(head))
    return int(reply.pop("Status", "200")[:3]), content, reply
