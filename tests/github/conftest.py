import socket

import pytest

from service.github.client import GitHub


@pytest.fixture
def hub(github, repo):
    """A repository with the branches main and feature."""
    repo.commit({"README": "A library"})
    repo.git("switch", "--quiet", "--create", "feature")
    repo.commit()
    return github.add_repository("Example/Library.jl", repo.path)


@pytest.fixture
def dead_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def with_token(github):
    client = GitHub(github.url, token=github.token)
    yield client
    client.close()


@pytest.fixture
def with_app(github):
    client = GitHub(github.url, app_id=github.app_id, private_key=github.private_key)
    yield client
    client.close()


@pytest.fixture(params=["with_token", "with_app"])
def remote(request, hub):
    """The repository as Lockstep reaches it, under each kind of credential."""
    return request.getfixturevalue(request.param).repository(hub.name)
