"""Acting as a GitHub App: its identity, its tokens and its webhook's deliveries."""

import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import httpx
from pydantic import AwareDatetime, BaseModel

from service.errors import LockstepError
from service.github.errors import Refused
from service.github.payloads import Named
from service.github.rest import Fixed, Rest

MAX_ATTEMPTS = 3  # at one delivery, the first included
# Asking again changes none of these: an App on a whole organisation gets many a 404 from us.
FINAL = {*range(200, 300), 400, 404, 413, 422}
# A token lasts an hour. One that is handed out must outlive a slow clone.
TOKEN_MARGIN = timedelta(minutes=30)


class Identity(BaseModel):
    id: int
    slug: str
    html_url: str


class Installed(BaseModel):
    id: int


class Granted(BaseModel):
    token: str
    expires_at: AwareDatetime


class Sent(BaseModel):
    id: int
    guid: str
    delivered_at: AwareDatetime
    status_code: int


class Signer:
    """The credential of the App itself: a JSON Web Token."""

    def __init__(self, app_id: int | str, private_key: str) -> None:
        # Only a server with an App pays for these imports.
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        self._issuer = str(app_id).strip()
        # Environment files often hold the key on one line.
        pem = private_key.replace("\\n", "\n").encode()
        try:
            key = load_pem_private_key(pem, password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, RSAPrivateKey):
            raise LockstepError(
                "the GitHub App's private key is not an unencrypted RSA key in PEM form: "
                "use the whole .pem file from the App's settings page"
            )
        self._key = key

    def token(self) -> str:
        import jwt

        now = int(time.time())  # a minute's slack at each end, for clocks that differ
        claims = {"iss": self._issuer, "iat": now - 60, "exp": now + 540}
        return jwt.encode(claims, self._key, "RS256")

    def renew(self) -> bool:
        return False


class App:
    def __init__(self, http: httpx.Client, url: str, app_id: int | str, private_key: str) -> None:
        self.rest = Rest(http, url, Signer(app_id, private_key))
        self._identity: Identity | None = None

    def identity(self) -> Identity:
        self._identity = self._identity or self.rest.get(Identity, "/app")
        return self._identity

    def grant(self, repository: str, permissions: dict[str, str] | None) -> Granted:
        """A token for one repository. The installation is looked up anew, as it can be redone."""
        try:
            installation = self.rest.get(Installed, f"/repos/{repository}/installation")
        except Refused as refusal:
            if not refusal.missing:
                raise
            page = f"{self.identity().html_url}/installations/new"
            # Not 404, which callers take to mean that the thing they asked about is gone.
            problem = f"the GitHub App is not installed on {repository}: install it at {page}"
            raise Refused(problem, 403) from None
        path = f"/app/installations/{installation.id}/access_tokens"
        scope = {"permissions": permissions} if permissions else {}

        def for_repository(name: str) -> Granted:
            only = {"repositories": [name.partition("/")[2]]}
            return self.rest.send(Granted, "POST", path, scope | only)

        try:
            return for_repository(repository)
        except Refused as refusal:
            if refusal.status != 422:
                raise
        # It may have been renamed. Its old URL redirects, but a token's scope takes no old name.
        anywhere = self.rest.send(Granted, "POST", path, {"permissions": {"metadata": "read"}})
        asking = Rest(self.rest.http, self.rest.url, Fixed(anywhere.token))
        return for_repository(asking.get(Named, f"/repos/{repository}").full_name)

    def redeliver_missed(self, since: datetime) -> int:
        """Asks again, oldest first, for the deliveries that this server never acknowledged."""
        newest_first = self.rest.items(Sent, "/app/hook/deliveries")
        attempts = list(takewhile(lambda attempt: attempt.delivered_at >= since, newest_first))
        arrived = {attempt.guid for attempt in attempts if attempt.status_code in FINAL}
        tries = Counter(attempt.guid for attempt in attempts)
        missed = {
            attempt.guid: attempt.id
            for attempt in reversed(attempts)
            if attempt.guid not in arrived and tries[attempt.guid] < MAX_ATTEMPTS
        }
        asked = 0
        for attempt_id in missed.values():
            try:
                self.rest.request("POST", f"/app/hook/deliveries/{attempt_id}/attempts")
                asked += 1
            except Refused as refusal:  # one that has expired must not hold up the rest
                if refusal.status in (401, 403):
                    raise
        return asked


class InstallationToken:
    """The App's credential in one repository, kept until it nears its end."""

    def __init__(
        self, app: App, repository: str, permissions: dict[str, str] | None = None
    ) -> None:
        self._app, self._repository, self._permissions = app, repository, permissions
        self._lock = threading.Lock()
        self._granted: Granted | None = None

    def token(self) -> str:
        with self._lock:
            if not self._granted or self._granted.expires_at - datetime.now(UTC) < TOKEN_MARGIN:
                self._granted = self._app.grant(self._repository, self._permissions)
            return self._granted.token

    def renew(self) -> bool:
        with self._lock:
            self._granted = None
        return True
