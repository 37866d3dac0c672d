import json
import random
import subprocess
import sys

import pytest

from tests.support.coverage import WRITERS, cobertura, lcov

DIFF = "--- a/src/a.py\n+++ b/src/a.py\n@@ -1,0 +2,2 @@\n+b\n+c\n"


def counts(done):
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    return {
        side: result[side] and tuple(result[side][key] for key in ("files", "lines", "hits"))
        for side in ("base", "head", "patch")
    }


@pytest.mark.parametrize("write", WRITERS)
def test_outside_a_repository_with_reports_from_two_machines(lockstep, tmp_path, write):
    (tmp_path / "base").write_text(write({"/ci/1/src/a.py": "++", "/ci/1/src/b.py": "+"}))
    (tmp_path / "head").write_text(write({"/ci/2/src/a.py": "++-+", "/ci/2/src/b.py": "-"}))
    done = lockstep("coverage", "base", "head", "--diff", "-", "--format", "json", input=DIFF)
    assert counts(done) == {"base": (2, 3, 3), "head": (2, 5, 3), "patch": (1, 2, 1)}
    assert [(s["path"], s["lost"]) for s in json.loads(done.stdout)["shifts"]] == [
        ("src/b.py", [[1, 1]])
    ]


def test_one_report_alone_says_how_to_get_the_patch(lockstep, tmp_path):
    (tmp_path / "head").write_text(lcov({"a.py": "++-"}))
    done = lockstep("coverage", "head")
    assert "Project coverage is 66.66%." in done.stdout
    assert "pass --diff" in done.stdout


def test_in_a_repository_the_patch_is_the_working_tree(lockstep, repo, tmp_path):
    repo.commit({"src/a.py": "a\n", "lockstep.toml": '[coverage]\npatch_target = "70%"\n'})
    repo.git("switch", "--create", "change")
    repo.commit({"src/a.py": "a\nb\n"})
    repo.write({"src/a.py": "a\nb\nc\n", "src/new.py": "d\n"})
    report = {f"{repo.path}/src/a.py": "++-", f"{repo.path}/src/new.py": "+", "/usr/lib/x.py": "-"}
    (tmp_path / "head").write_text(lcov(report))
    done = lockstep("coverage", tmp_path / "head", "--format", "markdown", cwd=repo.path / "src")
    assert done.returncode == 1
    assert "| src/a.py | 50.00% | 1 | 3 |" in done.stdout
    assert "The patch target of 70.00% is missed, at 66.66%." in done.stdout
    assert "Project coverage is 75.00%." in done.stdout


def test_in_an_unrelated_repository_the_report_is_read_as_it_is(lockstep, repo):
    repo.commit({"x.py": "", "head": lcov({"src/a.py": "++-", "src/b.py": "+"}), "diff": DIFF})
    done = lockstep("coverage", "head", "--diff", "diff", "--format", "json", cwd=repo.path)
    assert counts(done) == {"base": None, "head": (2, 4, 3), "patch": (1, 2, 1)}


def test_a_report_of_only_ambiguous_paths_is_an_error(lockstep, repo):
    repo.commit({"a/x.py": "", "b/x.py": "", "head": lcov({"x.py": "+"})})
    done = lockstep("coverage", "head", cwd=repo.path)
    assert done.returncode == 2
    assert "a/x.py or b/x.py" in done.stderr


@pytest.mark.parametrize("text", ["", "SF:a.py\nDA:1,1\n", None])
@pytest.mark.parametrize("command", ["coverage", "inspect"])
def test_a_bad_report_is_an_error_that_names_it(lockstep, tmp_path, text, command):
    if text is not None:
        (tmp_path / "cut.info").write_text(text)
    done = lockstep(command, "cut.info")
    assert (done.returncode, done.stdout) == (2, "")
    assert "cut.info" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("seed", range(4))
def test_patch_coverage_agrees_with_diff_cover(lockstep, repo, tmp_path, seed):
    chance = random.Random(seed)

    def lines(count):  # many repeat, so that the diff has choices to make
        return [f"{'    ' * chance.randrange(3)}v = {chance.randrange(40)}\n" for _ in range(count)]

    files = {f"pkg/m{n}.py": lines(chance.randint(20, 80)) for n in range(25)}
    repo.commit({path: "".join(text).encode() for path, text in files.items()})
    repo.git("switch", "--create", "change")
    for text in files.values():
        for _ in range(chance.randrange(5)):
            at = chance.randint(0, len(text))
            text[at : at + chance.randrange(4)] = lines(chance.randrange(5))
    deleted, moved = chance.sample(sorted(files), 2)
    files |= {"pkg/sub/moved.py": files.pop(moved), "pkg/new.py": lines(9)}
    del files[deleted]
    repo.commit({deleted: None, moved: None} | {p: "".join(t).encode() for p, t in files.items()})
    write, report = (cobertura, tmp_path / "c.xml") if seed % 2 else (lcov, tmp_path / "c.info")
    report.write_text(
        write({p: "".join(chance.choices("++-.", k=len(t))) for p, t in files.items()})
    )

    peer = [sys.executable, "-m", "diff_cover.diff_cover_tool", report, "--compare-branch=main"]
    subprocess.run([*peer, f"--format=json:{tmp_path}/peer.json", "-q"], cwd=repo.path, check=True)
    theirs = json.loads((tmp_path / "peer.json").read_text())["src_stats"]
    ours = json.loads(lockstep("coverage", report, "--format", "json", cwd=repo.path).stdout)
    assert len(theirs) > 10
    assert {
        file["path"]: (file["hits"], [n for a, b in file["missing"] for n in range(a, b + 1)])
        for file in ours["patched"]
    } == {p: (len(s["covered_lines"]), s["violation_lines"]) for p, s in theirs.items()}


def test_it_imports_nothing_heavy(lockstep, tmp_path):
    (tmp_path / "head").write_text(lcov({"a.py": "+"}))
    done = lockstep("coverage", "head", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "orjson" in imported
    assert not imported & {"numpy", "pandas", "pydantic", "jinja2", "sqlalchemy", "pathspec"}
