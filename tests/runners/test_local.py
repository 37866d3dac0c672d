import signal
import subprocess
import sys
from pathlib import Path

import pytest

from service.errors import LockstepError
from service.git.repository import Repository
from service.protocol.job import JobSpec
from service.runners import nvml
from service.runners.environment import describe
from service.runners.gpus import Locks, visible
from service.runners.local import prepared
from service.runners.sides import SetupFailed
from tests.support.repos import Repo
from tests.support.service import until
from tests.support.sides import python_says, snapshot

pytestmark = pytest.mark.usefixtures("cache_dir")


def prepare(repo, head=None, base="HEAD", backend="cpu", **spec):
    spec = JobSpec(name="bench", kind="benchmarks", **spec)
    return prepared(Repository(repo.path), spec, head=head, base=base, backend=backend)


def files(side):
    paths = (path.relative_to(side.root) for path in side.root.rglob("*") if path.is_file())
    return {str(path): (side.root / path).read_text() for path in paths if ".git" not in path.parts}


def test_the_head_is_the_working_tree_and_nothing_of_the_users_is_touched(repo):
    committed = {".gitignore": "*.log", "edited": "old", "deleted": "", "staged": "old"}
    repo.commit(committed)
    repo.write({"staged": "new"})
    repo.git("add", "staged")
    repo.write({"edited": "new", "deleted": None, "a b/é": "", "x.log": "", "__pycache__/a": ""})
    before = snapshot(repo.path)

    with prepare(repo) as request:
        assert files(request.base) == committed
        edited = {".gitignore": "*.log", "edited": "new", "staged": "new", "a b/é": ""}
        assert files(request.head) == edited
        assert request.head.python == Path(sys.executable)

    assert snapshot(repo.path) == before
    assert not request.head.root.exists()


@pytest.mark.parametrize("setup", [None, "true"])
def test_sides_are_alike_even_for_one_commit(repo, monkeypatch, setup):
    monkeypatch.setenv("AWS_SECRET", "no")
    monkeypatch.setenv("CUPY_CACHE_DIR", "/kernels")
    repo.commit({"a": ""})
    with prepare(repo, head="HEAD", setup=setup, env={"MATRIX_CUDA_VERSION": "13"}) as request:
        head, base = request.head, request.base
        assert head.root != base.root
        assert len(str(head.root)) == len(str(base.root))
        assert [(k, len(v)) for k, v in head.env.items()] == [
            (k, len(v)) for k, v in base.env.items()
        ]
        assert "AWS_SECRET" not in head.env
        assert head.env["CUPY_CACHE_DIR"] == "/kernels"
        assert head.env["MATRIX_CUDA_VERSION"] == "13"


def test_attributes_hide_nothing_and_tags_are_there(repo):
    repo.commit({".gitattributes": "* export-ignore export-subst", "a": "$Format:%H$"})
    repo.git("tag", "--annotate", "v1", "--message", "One")
    with prepare(repo) as request:
        assert files(request.base)["a"] == "$Format:%H$"
        for side in (request.base, request.head):
            assert Repository(side.root).text("describe", "--dirty") == "v1"


def test_submodules_come_at_each_sides_own_state(repo, tmp_path):
    library = Repo(tmp_path / "library")
    library.commit({"kernel": "old"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "vendor/lib")
    repo.commit()
    repo.write({"vendor/lib/kernel": "new"})
    before = snapshot(repo.path)
    with prepare(repo) as request:
        assert files(request.base)["vendor/lib/kernel"] == "old"
        assert files(request.head)["vendor/lib/kernel"] == "new"
    assert snapshot(repo.path) == before


def test_a_search_path_into_the_working_tree_follows_the_side(repo, monkeypatch):
    repo.commit({"src/mine.py": "AGE = 'old'"})
    repo.write({"src/mine.py": "AGE = 'new'"})
    monkeypatch.setenv("PYTHONPATH", str(repo.path / "src"))
    monkeypatch.setenv("JULIA_LOAD_PATH", f"@:{repo.path}:")
    with prepare(repo) as request:
        assert request.base.env["JULIA_LOAD_PATH"] == f"@:{request.base.root}:"
        assert python_says(request.base, "import mine; print(mine.AGE)") == "old"


def test_cuda_without_a_gpu_is_an_error(repo, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    repo.commit()
    with pytest.raises(LockstepError, match="needs an NVIDIA GPU"), prepare(repo, backend="cuda"):
        pass
    with prepare(repo, backend=None) as request:
        assert (request.backend, request.gpu) == ("cpu", None)


def test_the_gpu_is_held_after_set_up_and_not_during_it(repo, monkeypatch, tmp_path):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(nvml, "cards", lambda: [nvml.Card("GPU-1", 0, "H100", "9.0", "580")])
    monkeypatch.setattr(nvml.Card, "busy", lambda self: False)
    locks = Locks(tmp_path / "locks")
    assert locks.free(visible())
    repo.commit()
    with prepare(repo, backend=None, setup=f"flock -n {locks.folder}/GPU-1.lock true") as request:
        assert request.gpu == request.base.env["CUDA_VISIBLE_DEVICES"] == "GPU-1"
        assert not locks.free(visible())
    assert locks.free(visible())


def test_a_failed_set_up_names_its_side(repo):
    repo.commit()
    repo.write({"needed": ""})
    with pytest.raises(SetupFailed, match="on the base") as raised:
        prepare(repo, setup="test -e needed").__enter__()
    assert raised.value.side == "base"


def test_the_environment_lists_dependencies_and_not_the_project(repo, local_wheels):
    local_wheels.release("Some_Dep", "1.5")
    local_wheels.release("mine", "0.1")
    manifest = """
        julia_version = "1.11.2"
        [[deps.CUDA_Compiler_jll]]
        version = "0.4.4+0"
        [[deps.Mine]]
        path = ".."
        version = "1.0.0"
        [[deps.Libdl]]
        uuid = "8f399da3"
    """
    repo.commit({"pyproject.toml": "project.name = 'Mine'", "test/Manifest.toml": manifest})
    with prepare(repo, base=None, setup="pip install some-dep mine") as request:
        found = describe(request.head, "cpu", None)
    assert found.packages["some-dep"] == "1.5"
    assert found.packages["CUDA_Compiler_jll"] == "0.4.4+0"
    assert found.packages["pytest"] == pytest.__version__
    assert found.packages.keys().isdisjoint({"mine", "Mine", "Libdl"})
    assert found.interpreter.startswith("Julia 1.11.2, Python 3.")
    assert found.device


def test_ctrl_c_in_set_up_leaves_nothing(repo, cache_dir, sleepers):
    repo.commit({"a": ""})
    script = f"""
from pathlib import Path
from service.git.repository import Repository
from service.protocol.job import JobSpec
from service.runners.local import prepared
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
spec = JobSpec(name="b", setup="(setsid {sleepers.command} &); {sleepers.command}")
prepared(Repository(Path.cwd()), spec, head=None, base="HEAD", backend="cpu").__enter__()
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=repo.path) as process:
        until(lambda: sleepers.count() == 2)
        process.send_signal(signal.SIGINT)
    assert sleepers.count() == 0
    assert not [*cache_dir.glob("sides/*"), *cache_dir.glob("scratch/*")]


@pytest.mark.parametrize("option", ["--filter=blob:none", "--depth=2", "--separate-git-dir=apart"])
def test_each_kind_of_clone_gives_its_base(repo, tmp_path, option, monkeypatch):
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    for version in "123":
        repo.commit({"a": version})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", option, repo.path.as_uri(), tmp_path / "clone")
    repo.path = tmp_path / "clone"
    before = snapshot(repo.path)
    with prepare(repo, base="HEAD^") as request:
        assert (files(request.base), files(request.head)) == ({"a": "2"}, {"a": "3"})
        assert Repository(request.base.root).first_parents("HEAD")
    assert snapshot(repo.path) == before
