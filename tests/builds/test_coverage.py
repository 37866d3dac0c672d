"""The rules for whose coverage counts, with a real server and a runner that the test plays."""

import pytest

from service.builds.coverage import take
from service.errors import LockstepError
from service.git.mirror import Mirror
from tests.support.coverage import lcov
from tests.support.pipelines import branch
from tests.support.postgres import on_both

JOB = '[jobs.{}]\nrun = "true"\ncoverage = "lcov.info"\n'
CELLS = JOB.format("test") + 'matrix = { card = ["a", "b"] }\n'
A, B = "test (card=a)", "test (card=b)"
SOURCE = {"src/core.py": "a\nb\nc\nd\n", "src/gpu.py": "e\nf\n"}
EDIT = {"src/core.py": "a\nb\nc\nd\nnew\n"}


class Project:
    def __init__(self, server, repo, config=None):
        self.server, self.repo = server, repo
        if config:
            repo.commit(SOURCE | {"lockstep.toml": config})
        self.hub, self.runner = server.add(repo), server.scripted()

    def build(self):
        return self.server.builds(pull_request=self.number)[-1]

    def finish(self, reports):
        """Takes as many jobs as there are reports, and ends each with its own."""
        leases = [self.runner.take() for _ in reports]
        for lease in leases:
            end(lease, reports[lease.spec.label])
        return leases

    def push(self, reports):
        self.server.deliver(self.hub.push())
        self.finish(reports)

    def open(self, files=EDIT):
        self.head = branch(self.repo, files=files)
        self.number = self.server.deliver(self.hub.open_pull("change")).number

    def comment(self):
        return self.server.final_comment(self.hub, self.number)

    def summary(self):
        return self.server.report(self.build())["coverage"]

    def figures(self):
        sides = (self.summary()[side] for side in ("base", "head", "patch"))
        return [side and (side["hits"], side["lines"]) for side in sides]

    def conclusion(self):
        return self.server.concluded(self.build())["conclusion"]


def end(lease, report):
    """A report is src/core.py's picture, pictures by path, or bytes. A tuple adds an ending."""
    report, ending = report if isinstance(report, tuple) else (report, "passed")
    if isinstance(report, str):
        report = {"src/core.py": report}
    if report is not None:
        lease.upload("coverage", "lcov.info", lcov(report) if isinstance(report, dict) else report)
    assert lease.finish(ending).is_success


@on_both
def test_cells_merge_and_the_merge_base_is_run_on_demand(server, repo):
    server.use_app()
    base = repo.commit(SOURCE | {"lockstep.toml": CELLS})
    branch(repo, files={"src/core.py": "new\nnewer\na\nb\nc\nd\n"})
    repo.git("switch", "main")
    for text in "12":
        repo.commit({"src/gpu.py": text})
    project = Project(server, repo)
    project.number = server.deliver(project.hub.open_pull("change")).number
    project.finish({A: "+-+---", B: "---+--"})
    assert {lease.head.commit for lease in project.finish({A: "+-+-", B: "-+--"})} == {base}

    comment = project.comment()
    assert "2 commits behind main" in comment
    assert f"Project coverage is 50.00% (-25.00%), from 75.00% at {base[:7]}" in comment
    assert "| src/core.py | 50.00% | 1 | 2 |" in comment
    assert "| src/core.py | 5 |" in comment  # line 3 of the base lost its coverage
    *_, check = project.hub.check_runs
    assert check["conclusion"] == "success"
    [note] = check["annotations"]
    assert (note["path"], note["start_line"], note["end_line"]) == ("src/core.py", 2, 2)


def test_with_9_of_11_reports_in_only_matching_jobs_are_compared(server, repo):
    project = Project(server, repo, JOB.format("test") + f"matrix = {{ n = {list(range(11))} }}")
    reports = {f"test (n={n})": "-" * n + "+" + "-" * (10 - n) for n in range(11)}
    project.push(reports)
    project.open({"README": "text"})
    *early, late, later = [project.runner.take() for _ in reports]
    for lease in early:
        end(lease, reports[lease.spec.label])

    assert project.figures() == [(9, 11), (9, 11), (0, 0)]
    notes = " ".join(project.summary()["notes"])
    assert "9 of 11 jobs" in notes
    assert f"(not finished): {late.spec.label}, {later.spec.label}" in notes
    for lease in late, later:
        end(lease, reports[lease.spec.label])
    assert "100.00% (+0.00%)" in project.comment()
    assert project.summary()["notes"] == []


@pytest.mark.parametrize(
    ("report", "said"),
    [
        (("-----", "failed"), "(failed)"),
        (("-----", "timed_out"), "(timed out)"),
        (b"SF:src/core.py\nDA:1,0\n", "coverage report lcov.info: it is cut short"),
        (b"", "coverage report lcov.info: it is empty"),
        (None, "no coverage report matches lcov.info"),
        ({"/usr/lib/other.py": "-"}, "no file of this repository"),
    ],
)
def test_a_job_with_no_good_report_is_named_and_is_no_drop(server, repo, report, said):
    project = Project(server, repo, CELLS + "soft_fail = true\n")
    project.push({A: "++--", B: "--++"})
    project.open()
    project.finish({A: "++--+", B: report})

    comment = project.comment()
    assert said in comment and B in comment
    assert project.figures() == [(2, 4), (3, 5), (1, 1)]
    assert project.summary()["shifts"] == []
    assert project.conclusion() in ("success", "neutral")


def test_an_empty_report_beside_a_good_one_is_an_error_unless_julia_wrote_them(repo):
    commit, mirror = repo.commit({"src/a.py": "", "src/a.jl": ""}), Mirror(repo.path)

    def beside(path):
        return take(mirror, commit, [("1.info", b""), ("2.info", lcov({path: "+"}).encode())])

    assert list(beside("src/a.jl").files) == ["src/a.jl"]
    with pytest.raises(LockstepError, match=r"1\.info: it is empty"):
        beside("src/a.py")


def test_a_job_that_failed_on_the_base_counts_for_the_patch_alone(server, repo):
    project = Project(server, repo, CELLS)
    project.push({A: "++--", B: ("----", "failed")})
    project.open()
    project.finish({A: "++---", B: "--+++"})
    assert f"(failed on the base): {B}" in project.comment()
    assert project.figures() == [(2, 4), (2, 5), (1, 1)]


def test_uploads_from_another_ci_get_the_same_section(server, repo, tmp_path):
    project = Project(server, repo, '[jobs.lint]\nrun = "true"\npaths = ["docs/"]')
    base = repo.git("rev-parse", "main")
    project.open()

    def upload(commit, job, picture):
        (tmp_path / "lcov.info").write_text(lcov({"/agent/7/src/core.py": picture}))
        pull = ["--pull-request", project.number] if commit == project.head else []
        done = server.run(
            "upload", project.hub.name, "lcov.info", "--job", job, "--commit", commit, *pull
        )
        assert done.returncode == 0, done.stderr

    upload(project.head, "a", "++--+")  # before its base
    upload(base, "b", "--++")
    upload(base, "a", "++--")
    assert "(not uploaded): b" in project.comment()
    assert project.figures() == [(2, 4), (3, 5), (1, 1)]
    upload(project.head, "b", "--+--")
    assert f"80.00% (-20.00%), from 100.00% at {base[:7]}" in project.comment()


def test_a_job_that_its_paths_skip_is_carried_forward(server, repo):
    config = JOB.format("cpu") + JOB.format("gpu") + 'paths = ["src/gpu.py"]\n'
    project = Project(server, repo, config)
    measured = repo.git("rev-parse", "main")
    project.push({"cpu": "+---", "gpu": {"src/core.py": "-++-", "src/gpu.py": "++"}})
    repo.commit({"src/core.py": "top\na\nb\nc\nd\n"})
    project.push({"cpu": "++---"})
    project.open({"src/core.py": "first\ntop\na\nb\nC\nd\n"})
    project.finish({"cpu": "+++---"})

    assert (
        f"Carried forward from {measured[:7]} (skipped by a path filter): gpu" in project.comment()
    )
    assert project.figures() == [(5, 7), (6, 8), (1, 2)]
    assert project.summary()["shifts"] == []


def test_a_carried_job_does_not_vouch_for_changed_lines(server, repo):
    project = Project(server, repo, JOB.format("gpu") + 'paths = ["src/gpu.py"]\n')
    project.push({"gpu": "++++"})
    project.open()
    assert [each["path"] for each in project.summary()["unmeasured"]] == ["src/core.py"]
    assert project.figures() == [(4, 4), (4, 4), (0, 0)]


def test_lines_that_run_only_on_the_gpu_can_be_excluded(server, repo):
    project = Project(server, repo, JOB.format("test"))
    project.push({"test": {"src/core.py": "++++", "src/gpu.py": "--"}})
    policy = '[coverage]\nexclude = ["src/gpu.py", "src/metal/"]\nmarkers = ["@rawkernel"]'
    kernel = "a\nb\nc\nd\n@rawkernel\ndef kernel():\n    run()\n"
    project.open({"lockstep.toml": JOB.format("test") + policy, "src/core.py": kernel})
    project.finish({"test": {"src/core.py": "++++++-", "src/gpu.py": "--"}})

    comment = project.comment()
    assert "No changed line is coverable" in comment
    assert "The exclusion 'src/metal/' matches nothing" in comment
    assert project.figures() == [(4, 4), (4, 4), (0, 0)]


def test_a_change_can_neither_drop_its_target_nor_hide_from_it(server, repo):
    project = Project(server, repo, JOB.format("test") + '[coverage]\npatch_target = "80%"')
    project.push({"test": "++++"})
    dodge = JOB.format("test") + '[coverage]\nexclude = "src/"'
    project.open(EDIT | {"lockstep.toml": dodge, ".gitattributes": "* -diff"})
    project.finish({"test": "++++-"})
    assert "The patch target of 80.00% is missed, at 0.00%" in project.comment()
    assert project.hub.checks(project.head) == {"lockstep": "failure"}


@pytest.mark.parametrize(("on_base", "conclusion"), [("passed", "neutral"), ("failed", "failure")])
def test_a_target_waits_for_a_failed_job_unless_it_always_fails(server, repo, on_base, conclusion):
    config = CELLS + 'soft_fail = true\n[coverage]\npatch_target = "80%"'
    project = Project(server, repo, config)
    project.push({A: "++++", B: ("++++", on_base)})
    project.open()
    project.finish({A: "++++-", B: ("+++++", "failed")})
    assert project.conclusion() == conclusion
