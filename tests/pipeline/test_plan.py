import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from service.pipeline.config import ConfigError, load
from service.pipeline.plan import Trigger, plan, readiness
from service.pipeline.triggers import next_time, starts_build

PULL = Trigger("pull_request", branch="main")


def config(top="", **jobs):
    tables = (
        f"[jobs.{name}]\n{keys}\n" + ("" if "benchmarks" in keys else 'run = "true"\n')
        for name, keys in jobs.items()
    )
    return load((top + "\n" + "".join(tables)).encode(), [])


def running(head, trigger=PULL, base=None):
    return [job.spec.label for job in plan(head, trigger, base) if not job.skip]


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("Fix", "test docs bench_a bench_b"),
        ("Fix [skip docs]", "test bench_a bench_b"),
        ("Fix\r\n\r\n[SKIP  Docs, test]", "bench_a bench_b"),
        ("[only test] [only docs]", "test docs"),
        ("[only bench*] [skip bench_b]", "bench_a"),
        ("Read [only once] the file", "test docs bench_a bench_b"),
        ("[skip ci]", ""),
        ("[CI Skip] [only test]", ""),
    ],
)
def test_markers(message, left):
    jobs = config(test="", docs="", bench_a="", bench_b="")
    assert running(jobs, Trigger("push", message=message), jobs) == left.split()
    assert running(jobs, Trigger("pull_request", message=message), jobs) == left.split()


@pytest.mark.parametrize("event", ["merge_queue", "schedule", "tag", "manual"])
def test_markers_do_not_reach_other_events(event):
    assert running(config(a=""), Trigger(event, message="[skip ci]")) == ["a"]


@pytest.mark.parametrize(
    ("paths", "changed", "runs"),
    [
        (["src/"], ["src/a/b.py"], True),
        (["./src"], ["src/b.py"], True),
        (["src/"], ["docs/a.md"], False),
        (["src/"], ["lockstep.toml"], True),
        (["src/"], None, True),
        (["*.cu"], ["a/b/k.cu"], True),
        (["!docs/", "!*.md"], ["docs/a/b.png", "README.md"], False),
        (["!docs/"], ["docs/a.png", "a.py"], True),
        (["src/**", "!src/vendor/"], ["src/vendor/a.c"], False),
        (["!docs/", "docs/*.py"], ["docs/example.py"], True),
    ],
)
def test_path_filters(paths, changed, runs):
    trigger = Trigger("pull_request", changed_paths=changed)
    assert bool(running(config(a=f"paths = {paths}"), trigger)) == runs


def test_a_schedule_ignores_path_filters_and_runs_its_own_jobs():
    top = '[schedules.night]\ncron = "0 3 * * *"\njobs = ["a"]'
    jobs = config(top, a='paths = "src"', b="")
    assert running(jobs, Trigger("schedule", schedule="night", changed_paths=[])) == ["a"]


def test_schedules_are_in_utc():
    schedule = config('[schedules.n]\ncron = "0 3 * * *"', a="").file.schedules["n"]
    due = datetime(2030, 5, 1, 3, tzinfo=UTC)
    assert next_time(schedule, datetime(2030, 5, 1, 4, tzinfo=timezone(timedelta(hours=2)))) == due
    assert next_time(schedule, due) == due + timedelta(days=1)


def test_a_draft_holds_jobs_back_until_it_is_ready():
    jobs = config(quick="", slow="drafts = false")
    assert plan(jobs, Trigger("pull_request", draft=True))[1].skip.cause == "draft"
    assert running(jobs) == ["quick", "slow"]


def test_events_and_branches():
    jobs = config(a="", wheel='on = "tag"', old='branches = "release-*"')
    assert running(jobs) == running(jobs, Trigger("manual", branch="x")) == ["a"]
    assert running(jobs, Trigger("push", branch="release-1")) == ["a", "old"]
    assert running(jobs, Trigger("tag", tag="v1")) == ["a", "wheel"]


def test_only_main_and_releases_start_a_build_when_pushed():
    jobs = config('releases.branches = ["release/*"]', a="")
    pushes = [Trigger("push", branch=name) for name in ("main", "release/1", "topic")]
    tags = [Trigger("tag", tag=name) for name in ("v1.0", "scratch")]
    started = [starts_build(jobs, each, "main") for each in (*pushes, *tags, PULL)]
    assert started == [True, True, False, True, False, True]


def test_a_request_overrides_filters():
    jobs = config(a="", b="on = []\nmatrix.v = [1, 2]")
    assert running(jobs, Trigger("manual", requested=["B"])) == ["b (v=1)", "b (v=2)"]
    assert running(jobs, Trigger("manual", requested=["b (v=2)"])) == ["b (v=2)"]
    with pytest.raises(ConfigError, match="no job is named 'bb'; did you mean 'b'"):
        plan(jobs, Trigger("manual", requested=["bb"]))


@pytest.mark.parametrize(
    ("keys", "state", "status", "soft"),
    [
        ("", "failed", 1, False),
        ("soft_fail = true", "timed_out", None, True),
        ("soft_fail = true", "infrastructure", None, True),
        ("soft_fail = [3]", "failed", 3, True),
        ("soft_fail = 3", "failed", 1, False),
        ("soft_fail = [3]", "setup_failed", 3, False),
        ('downstream = { repository = "o/r", ref = "x" }', "setup_failed", 1, True),
        ('downstream = { repository = "o/r", ref = "x" }', "failed", 1, False),
    ],
)
def test_soft_failures(keys, state, status, soft):
    assert plan(config(a=keys), PULL)[0].is_soft(state, status) is soft


class TestTheBaseSetsTheRules:
    BENCH = 'benchmarks = "b"\n'

    @pytest.mark.parametrize(("head", "used"), [("50%", 0.03), ("1%", 0.01)])
    def test_the_stricter_threshold_counts(self, head, used):
        base = config(a=self.BENCH + 'threshold = "3%"')
        (job,) = plan(config(a=self.BENCH + f'threshold = "{head}"'), PULL, base)
        assert job.spec.threshold == used
        assert ("threshold of 3%" in job.note) == (used == 0.03)

    def test_a_new_axis_does_not_shed_the_threshold(self):
        head = config(a=self.BENCH + 'threshold = "50%"\nmatrix.v = [1, 2]')
        assert [job.spec.threshold for job in plan(head, PULL, config(a=self.BENCH))] == [0.02] * 2

    def test_a_measurement_stays_one_and_stays_on_the_gpu(self):
        base = config(a=self.BENCH + 'tags = "cuda"')
        for keys in ("", self.BENCH + 'tags = "cpu"\ngpus = 0'):
            assert plan(config(a=keys), PULL, base)[0].spec == base.cells[0].spec

    @pytest.mark.parametrize(
        ("base", "head"), [("", "true"), ("false", "true"), ("true", "false"), ("true", "")]
    )
    def test_the_direction_cannot_be_turned(self, base, head):
        def results(value):
            return config(a='results = "o"\n' + (value and f"higher_is_better = {value}"))

        (job,) = plan(results(head), PULL, results(base))
        assert job.spec.higher_is_better == results(base).cells[0].spec.higher_is_better

    @pytest.mark.parametrize(
        ("base", "head", "used"),
        [
            ("false", "true", False),
            ("[3]", "true", [3]),
            ("[3]", "[1, 3]", [3]),
            ("true", "[1]", [1]),
        ],
    )
    def test_soft_fail_cannot_widen(self, base, head, used):
        (job,) = plan(config(a=f"soft_fail = {head}"), PULL, config(a=f"soft_fail = {base}"))
        assert job.soft_fail == used

    @pytest.mark.parametrize("keys", ["on = []", 'branches = "x"', "drafts = false", 'paths = "x"'])
    def test_a_job_cannot_be_filtered_away(self, keys):
        trigger = Trigger("pull_request", "main", draft=True, changed_paths=["a.py"])
        assert running(config(a=keys), trigger, config(a="")) == ["a"]

    @pytest.mark.parametrize("head", [{"b": ""}, {"a": "on = []"}, {"a": 'branches = "x"'}])
    @pytest.mark.parametrize(("message", "cause"), [("", "draft"), ("[skip ci]", "marker")])
    def test_a_job_that_is_held_back_is_still_owed(self, head, message, cause):
        trigger = Trigger("pull_request", "main", draft=True, message=message)
        job = plan(config(**head), trigger, config(a="drafts = false"))[-1]
        assert (job.spec.name, job.skip.cause, job.required) == ("a", cause, True)

    def test_only_the_bases_hard_jobs_are_required(self):
        base = config(a="", optional="soft_fail = true", late='on = "tag"')
        head = config(a="", optional="", late="", new="")
        jobs = plan(head, Trigger("pull_request", message="[skip ci]"), base)
        assert [job.spec.name for job in jobs if job.required] == ["a"]

    def test_asking_for_one_job_owes_no_other(self):
        jobs = plan(config(a="", b=""), Trigger("manual", requested=["a"]), config(b="", c=""))
        assert [(job.spec.name, job.required) for job in jobs] == [("a", False), ("b", False)]

    def test_a_new_job_cannot_turn_prose_into_a_marker(self):
        trigger = Trigger("pull_request", message="[only easy]")
        assert running(config(a="", easy=""), trigger, config(a="")) == ["a", "easy"]

    @pytest.mark.parametrize("event", ["pull_request", "merge_queue"])
    def test_deleted_jobs_and_cells_still_run(self, event):
        base = config(a="matrix.v = [1, 2]", b="", optional="soft_fail = true", late='on = "tag"')
        jobs = plan(config(a="matrix.v = [1]"), Trigger(event), base)
        restored = {job.spec.label: job.restored for job in jobs}
        assert restored == {"a (v=1)": False, "a (v=2)": True, "b": True}

    def test_a_coverage_target_keeps_its_report(self):
        for top, kept in (('coverage.patch_target = "80%"', ["c.xml"]), ("", [])):
            (job,) = plan(config(a=""), PULL, config(top, a='coverage = "c.xml"'))
            assert job.spec.coverage == kept

    def test_deleting_the_file_deletes_no_job(self):
        assert running(load(None, []), PULL, config(a="")) == ["bench", "a"]

    def test_a_first_file_replaces_only_the_built_in_suite(self):
        assert running(config(a=""), PULL, load(None, [])) == ["a"]
        assert running(config(a=""), PULL, load(None, ["benchmarks/x.py"])) == ["a", "bench"]

    def test_once_merged_the_change_holds(self):
        assert running(config(a=""), Trigger("push"), config(b="")) == ["a"]


class TestReadiness:
    def decide(self, jobs, soft=(), **states):
        planned = plan(jobs, PULL)
        waiting = {job.spec.label: "waiting" for job in planned}
        return readiness(planned, waiting | states, soft)

    def test_a_job_waits_for_every_cell(self):
        jobs = config(a="matrix.v = [1, 2]", b='needs = "a"')
        found = self.decide(jobs, **{"a (v=1)": "passed", "a (v=2)": "running"})
        assert (found.ready, found.waiting) == ([], {"b": "waits for a"})

    @pytest.mark.parametrize("ending", ["failed", "timed_out", "cancelled", "infrastructure"])
    def test_a_failure_blocks_the_chain_but_not_what_comes_after(self, ending):
        jobs = config(a="", b='needs = "a"', c='needs = "b"', d='after = "c"')
        found = self.decide(jobs, a=ending)
        assert found.blocked == {"b": "a did not pass", "c": "a did not pass"}
        assert found.ready == ["d"]

    def test_a_soft_failure_blocks_nothing(self):
        assert self.decide(config(a="", b='needs = "a"'), ["a"], a="failed").ready == ["b"]

    def test_a_skipped_job_passes_on_its_needs(self):
        jobs = config(a="", b='needs = "a"', c='needs = "b"')
        assert self.decide(jobs, a="skipped", b="skipped").ready == ["c"]
        assert self.decide(jobs, a="running", b="skipped").waiting == {"c": "waits for a"}
        assert self.decide(jobs, a="failed", b="skipped").blocked == {"c": "a did not pass"}

    @pytest.mark.parametrize("seed", range(30))
    def test_any_two_files_give_a_build_that_ends(self, seed):
        chance = random.Random(seed)

        def any_config():
            names = chance.sample("abcdef", 4)
            keys = {
                name: f"{chance.choice(['needs', 'after'])} = {chance.sample(names[:n], n // 2)}\n"
                f"matrix.v = {chance.sample(range(3), 2)}"
                for n, name in enumerate(names)
            }
            return config(**keys)

        jobs = plan(any_config(), Trigger("pull_request", message="[skip a]"), any_config())
        states = {job.spec.label: "skipped" if job.skip else "waiting" for job in jobs}
        assert len(states) == len(jobs)
        while "waiting" in states.values():
            found = readiness(jobs, states)
            assert found.ready or found.blocked
            states |= {label: chance.choice(["passed", "failed"]) for label in found.ready}
            states |= dict.fromkeys(found.blocked, "blocked")
