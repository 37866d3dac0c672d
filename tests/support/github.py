"""A stand-in for GitHub Enterprise Server on loopback, as a fixture or as a process.

    python -m tests.support.github --repository OWNER/REPO=PATH

prints its URL and serves until it is ended. `GET /_standin` gives its credentials and all that was
written to it. `POST /_standin/OWNER/REPO/open_pull` with a JSON object calls that method of the
repository with those arguments, and sends the resulting delivery to the object's "send", if any.
`POST /_standin/fail` does the same for the stand-in's own methods.
"""

import argparse
import contextlib
import threading

import pytest


@pytest.fixture
def github():
    """The stand-in. A request that GitHub's API description does not allow fails the test."""
    from tests.support.standin.server import StandIn

    with StandIn() as standin:
        yield standin
    assert standin.violations == []


def main():
    from tests.support.standin.server import StandIn

    parser = argparse.ArgumentParser(description="A stand-in for GitHub.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--repository", action="append", default=[], metavar="OWNER/REPO=PATH")
    arguments = parser.parse_args()
    with StandIn(arguments.port) as standin, contextlib.suppress(KeyboardInterrupt):
        for repository in arguments.repository:
            standin.add_repository(*repository.split("=", 1))
        print(standin.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
