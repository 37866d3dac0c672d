"""Submodules, which a commit names and the runner fetches."""

import pytest

from service.git.checkout import absolute_url
from tests.support.repos import Repo


def link(parent, path, url, commit):
    parent.git("config", "--file=.gitmodules", f"submodule.{path}.path", path)
    parent.git("config", "--file=.gitmodules", f"submodule.{path}.url", url)
    (parent.path / path).mkdir(parents=True, exist_ok=True)
    parent.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    return parent.commit()


@pytest.mark.parametrize(
    ("parent", "url", "expected"),
    [
        ("https://git.invalid/a/b.git", "../c.git", "https://git.invalid/a/c.git"),
        ("https://git.invalid/a/b/", "../../x/c", "https://git.invalid/x/c"),
        ("git@git.invalid:a/b", "../../x/c", "git@git.invalid:x/c"),
        ("/srv/b", "./c", "/srv/b/c"),
        ("/srv/b", "https://git.invalid/c", "https://git.invalid/c"),
    ],
)
def test_relative_urls(parent, url, expected):
    assert absolute_url(parent, url) == expected


def test_nested_submodules_come_at_their_recorded_commits(
    desk, desk_runner, repo, tmp_path, either_sandbox
):
    inner, outer = Repo(tmp_path / "inner"), Repo(tmp_path / "outer")
    recorded = inner.commit({"header": "recorded"})
    inner.commit({"header": "later"})
    link(repo, "third party/outer", "../outer", link(outer, "inner", "../inner", recorded))
    job = desk.offer(repo, "cd 'third party/outer/inner'; cat header; git rev-parse HEAD; git fsck")
    desk_runner(sandbox=either_sandbox)
    assert f"recorded{recorded}" in job.passed().log


def test_a_private_submodule_needs_the_clone_token_even_once_it_is_cached(
    desk, desk_runner, repo, tmp_path, bubblewrap
):
    private = Repo(tmp_path / "private")
    link(repo, "private", "../private", private.commit({"a": ""}))
    desk.source(private)
    head = {"head": desk.source(repo, origin=f"{desk.url}/git/repo")}
    desk_runner(sandbox=bubblewrap)
    desk.offer(repo, "test -e private/a", head | {"clone_token": "clone-token"}).passed()
    assert desk.offer(repo, "true", head | {"trusted": False}).result.ending == "setup_failed"

    elsewhere = {"head": desk.source(repo, origin="https://git.invalid/repo")}
    link(repo, "private", f"{desk.url}/git/private", private.commit())
    elsewhere["head"]["commit"] = repo.git("rev-parse", "HEAD")
    job = desk.offer(repo, "true", elsewhere | {"clone_token": "clone-token"})
    assert job.result.ending == "setup_failed"


def test_a_submodule_cannot_name_the_runners_own_files(
    desk, desk_runner, repo, tmp_path, bubblewrap
):
    local, mirror = Repo(tmp_path / "local"), Repo(tmp_path / "data/mirror")
    desk_runner(sandbox=bubblewrap)
    link(repo, "local", str(local.path), local.commit())
    remote = desk.source(repo, origin=f"{desk.url}/git/repo")
    refused = [desk.offer(repo, "true", lease) for lease in ({"trusted": False}, {"head": remote})]
    link(repo, "local", str(mirror.path), mirror.commit(message="Another repository's"))
    for job in [*refused, desk.offer(repo, "true")]:
        assert "transport 'file' not allowed" in job.result.message
