"""Signed webhook deliveries."""

import hmac
import json
import uuid
from datetime import UTC, datetime
from urllib.parse import urlencode

import httpx


def timestamp(moment=None):
    return (moment or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%SZ")


def signed(event, body, secret, content_type="application/json"):
    """The headers that GitHub sends with this body."""
    return {
        "Content-Type": content_type,
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }


class Delivery:
    """Nothing is sent until `send`, so a test can drop, repeat or reorder deliveries."""

    def __init__(self, standin, event, payload, form=False):
        self.standin, self.event, self.payload = standin, event, payload
        text = json.dumps(payload)
        self.body = (urlencode({"payload": text}) if form else text).encode()
        content_type = "application/x-www-form-urlencoded" if form else "application/json"
        self.headers = signed(event, self.body, standin.secret, content_type)
        self.id = self.headers["X-GitHub-Delivery"]

    @property
    def number(self):
        return (self.payload.get("pull_request") or self.payload["issue"])["number"]

    def as_form(self):
        return Delivery(self.standin, self.event, self.payload, form=True)

    def send(self, url):
        """Posts to the webhook at `url`. Returns the response, or None if nothing answered."""
        try:
            response = httpx.post(
                url, content=self.body, headers=self.headers, timeout=60, trust_env=False
            )
        except httpx.TransportError:
            response = None
        self._log(url, response.status_code if response is not None else 0)
        return response

    def miss(self, url):
        """Logs a failed attempt, as if the server at `url` had been down."""
        self._log(url, 502)

    def _log(self, url, status):
        with self.standin.lock:
            self.standin.attempts.append(
                {
                    "id": next(self.standin.ids),
                    "guid": self.id,
                    "delivered_at": timestamp(),
                    "status_code": status,
                    "event": self.event,
                }
            )
            self.standin.sent[self.id] = (self, url)
