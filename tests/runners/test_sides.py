"""Set-up, and what is kept of it."""

import subprocess

import pytest

from service.git.repository import Repository
from service.protocol.job import JobSpec
from service.runners.local import prepared
from tests.support.programs import need
from tests.support.sides import python_says

pytestmark = pytest.mark.usefixtures("cache_dir")

EXTENSION = """
    #include <Python.h>
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast"};
    PyMODINIT_FUNC PyInit_fast(void) {
        PyObject *module = PyModule_Create(&definition);
        PyModule_AddIntConstant(module, "ANSWER", %d);
        return module;
    }
"""
COMPILE = """
    gcc -fPIC -c fast.c -I$(python -c "import sysconfig; print(sysconfig.get_path('include'))")
    gcc -shared fast.o -o $(echo $VIRTUAL_ENV/lib/*/site-packages)/fast.so
"""


def prepare(repo, setup, head=None, base="HEAD", **spec):
    spec = JobSpec(name="bench", kind="benchmarks", setup=setup, **spec)
    return prepared(Repository(repo.path), spec, head=head, base=base, backend="cpu")


def both_say(repo, setup, code, **options):
    with prepare(repo, setup, **options) as request:
        return python_says(request.base, code), python_says(request.head, code)


def built(capsys):
    lines = capsys.readouterr().err.splitlines()
    return [line.split()[-1] for line in lines if line.startswith("--- Setting up")]


def test_a_second_run_rebuilds_only_the_side_that_changed(repo, capsys):
    need("gcc")
    answer = "import fast; print(fast.ANSWER)"
    repo.commit({"fast.c": EXTENSION % 1})
    repo.write({"fast.c": EXTENSION % 2})
    assert both_say(repo, COMPILE, answer) == ("1", "2")
    assert built(capsys) == ["base", "head"]

    repo.write({"fast.c": EXTENSION % 3})
    assert both_say(repo, COMPILE, answer) == ("1", "3")
    assert built(capsys) == ["head"]

    commit = repo.commit()  # yesterday's working tree is today's base
    repo.write({"fast.c": EXTENSION % 1})
    assert both_say(repo, COMPILE, answer) == ("3", "1")
    assert built(capsys) == []
    with prepare(repo, COMPILE) as request:
        assert Repository(request.base.root).resolve("HEAD") == commit


def test_the_compiler_cache_serves_the_other_side(repo):
    need("ccache")
    repo.commit({"fast.c": EXTENSION % 1})
    repo.write({"README": ""})
    with prepare(repo, COMPILE) as request:
        counts = subprocess.check_output(["ccache", "--print-stats"], env=request.head.env)
    assert b"direct_cache_hit\t1\n" in counts


def test_whatever_shapes_a_build_is_in_its_key(repo, capsys, monkeypatch, tmp_path):
    repo.commit({"a": ""})

    def builds(setup="true", **spec):
        with prepare(repo, setup, base=None, **spec):
            return built(capsys) == ["head"]

    assert builds()
    assert not builds()
    assert builds("true; true")
    assert builds(env={"MATRIX_CUPY": "13"})
    (repo.path / "a").chmod(0o755)
    assert builds()
    monkeypatch.setenv("CFLAGS", "-O0")
    assert builds()
    monkeypatch.setenv("CUDA_PATH", str(tmp_path))
    for toolkit in ("12.9.0", "13.0.1"):
        (tmp_path / "version.json").write_text(f'{{"cuda": {{"version": "{toolkit}"}}}}')
        assert builds()


def test_a_jobs_writes_do_not_reach_the_next(repo, capsys):
    repo.commit({"a": "clean"})
    for expected in (["head"], []):
        with prepare(repo, "cp a built", base=None) as request:
            root, environment = request.head.root, request.head.python.parents[1]
            assert (root / "built").read_text() == "clean"
            assert not (environment / "stray").exists()
            (root / "built").write_text("dirty")
            (environment / "stray").touch()
        assert built(capsys) == expected


def test_the_hosts_packages_and_programs_serve_the_side(repo, monkeypatch, tmp_path):
    (tmp_path / "host").mkdir()
    for name in ("hosts_cupy", "shadowed"):
        (tmp_path / f"host/{name}.py").write_text("FROM = 'host'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "host"))
    test = f"""
        import site, hosts_cupy, shadowed
        def test():
            assert (hosts_cupy.FROM, shadowed.FROM) == ("host", "side")
            assert {str(tmp_path / "host")!r} in site.getsitepackages()
    """
    repo.commit({"test_it.py": test})
    install = "echo \"FROM = 'side'\" > $(echo $VIRTUAL_ENV/lib/*/site-packages)/shadowed.py"
    with prepare(repo, f"{install}; pytest -q", base=None) as request:
        assert request.head.installed


VERSIONS = "import moved, other; print(moved.VERSION, other.VERSION)"
INSTALL = "pip install -r requirements.txt"


@pytest.mark.parametrize(
    ("requirements", "head_gets"),
    [
        ("moved<3\nother\n# a comment", "1 1"),
        ("moved\nother", "2 1"),
        ("moved<3\nother\nneedy", "2 1"),
    ],
)
def test_sides_share_versions_unless_the_diff_changes_them(
    repo, local_wheels, capsys, requirements, head_gets
):
    repo.commit({"requirements.txt": "moved<3\nother"})
    for name in ("moved", "other"):
        local_wheels.release(name, "1")
    with prepare(repo, INSTALL, base=None):
        pass
    for name in ("moved", "other"):
        local_wheels.release(name, "2")
    local_wheels.release("needy", "1", requires=["moved>=2"])
    repo.write({"requirements.txt": requirements})
    assert both_say(repo, INSTALL, VERSIONS) == ("1 1", head_gets)
    capsys.readouterr()
    assert both_say(repo, INSTALL, VERSIONS) == ("1 1", head_gets)
    assert built(capsys) == []


def test_sides_built_on_different_days_are_brought_into_line(repo, local_wheels):
    commits = []
    for day in "12":
        local_wheels.release("moved", day)
        commits.append(repo.commit({"day": day}))
        with prepare(repo, "pip install moved", base=None):
            pass
    code = "import moved; print(moved.VERSION)"
    assert both_say(repo, "pip install moved", code, base=commits[0]) == ("1", "1")


@pytest.mark.parametrize(("edit", "shared"), [({"a": ""}, True), ({"Project.toml": "#"}, False)])
def test_julias_manifest_is_shared_while_the_project_is_the_same(repo, edit, shared):
    repo.commit({"Project.toml": ""})
    repo.write(edit)
    resolve = 'test -e Manifest.toml || printf "# $$\\n# $PWD" > Manifest.toml'
    with prepare(repo, resolve) as request:
        base, head = (
            (side.root / "Manifest.toml").read_text().split("\n")
            for side in (request.base, request.head)
        )
    assert (head[0] == base[0]) == shared
    assert head[1] == f"# {request.head.root}"
