import httpx
import pytest

from service.github import signin
from service.github.errors import Refused

BACK = "https://ci.example.com/signed-in"


def test_a_code_names_its_user_once(github, with_app):
    github.browsing_as = "visitor"
    url = signin.authorize_url(with_app, github.client_id, BACK, "a&b")
    back = httpx.URL(httpx.get(url, trust_env=False).headers["location"])
    assert back.params["state"] == "a&b"

    def identify(secret):
        return signin.identify(with_app, github.client_id, secret, BACK, back.params["code"])

    with pytest.raises(Refused, match="incorrect_client_credentials"):
        identify("wrong")
    assert identify(github.client_secret) == "visitor"
    with pytest.raises(Refused, match="incorrect or expired"):
        identify(github.client_secret)
