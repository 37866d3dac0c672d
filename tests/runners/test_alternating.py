"""Results jobs, through `lockstep bench`. The tool reports set values, not a clock's."""

import json

import pytest

TOOL = """
    import json, os, random, sys, time
    import costs
    with open(os.environ["TRACE"], "a") as trace:
        trace.write(costs.SIDE)
    time.sleep(float(os.environ.get("PAUSE", 0)))
    noise = random.Random(os.path.getsize(os.environ["TRACE"]))
    rows = [
        {"name": name, "unit": unit, "value": value * noise.uniform(0.999, 1.001)}
        for name, (value, unit) in costs.ROWS.items()
    ]
    json.dump(rows, open("out.json", "w"))
"""


@pytest.fixture
def bench(repo, lockstep, tmp_path):
    trace = tmp_path / "trace"

    def run(base, head, job="", pause=0, edit=None, k=""):
        config = f"""
            [jobs.tool]
            run = "python tool.py"
            results = "out.json"
            env = {{ TRACE = "{trace}", PAUSE = "{pause}" }}
            {job}
        """
        first = {"lockstep.toml": config, "tool.py": TOOL}
        repo.commit(first | {"src/costs.py": f"SIDE = 'b'\nROWS = {base!r}"})
        repo.write({"src/costs.py": f"SIDE = 'h'\nROWS = {head!r}"} | (edit or {}))
        done = lockstep("bench", "--backend", "cpu", "--format", "json", "-k", k, cwd=repo.path)
        rows = json.loads(done.stdout)["benchmarks"] if done.stdout else []
        return done, {row["name"]: row for row in rows}, trace.read_text() if trace.exists() else ""

    return run


def test_sides_take_turns_and_each_row_gets_a_verdict(bench):
    same = {"same": (7, "ms"), "heap": (1, "MB")}
    done, rows, order = bench(
        same | {"slow": (990, "ns"), "rate": (100, "req/s"), "old": (1, "ns")},
        same | {"slow": (1.04, "us"), "rate": (50, "req/s"), "new": (1, "ns")},
    )
    assert done.returncode == 1, done.stderr
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "same": "unchanged",
        "heap": "skipped",
        "slow": "regressed",
        "rate": "regressed",
        "new": "added",
        "old": "removed",
    }
    assert rows["slow"]["low"] < 1040 / 990 < rows["slow"]["high"]
    assert "higher_is_better" in rows["heap"]["reason"]
    assert order == "hbbh" * 6  # one stage to suspect, one to confirm


def test_a_keyword_matches_in_any_letter_case(bench):
    both = {"Scan": (1, "s"), "sort": (1, "s")}
    assert bench(both, both, k="SCAN")[1].keys() == {"Scan"}


def test_the_budget_ends_it_with_a_ratio_and_no_verdict(bench):
    done, rows, order = bench({"a": (1, "s")}, {"a": (2, "s")}, job='budget = "1s"', pause=0.3)
    assert (done.returncode, order, rows["a"]["verdict"]) == (0, "hb", "inconclusive")
    assert rows["a"]["ratio"] == pytest.approx(2, rel=0.01)


def test_a_base_that_cannot_run_it_makes_every_row_new(bench):
    done, rows, _ = bench(None, {"a": (1, "s")})
    assert (done.returncode, rows["a"]["verdict"]) == (0, "added")
    assert "status 1 on the base" in rows["a"]["reason"]


def test_a_file_that_the_command_did_not_write_is_never_read(bench):
    stale = json.dumps([{"name": "a", "unit": "s", "value": 1}])
    done, _, _ = bench({}, {}, edit={"tool.py": "print('forgot')", "out.json": stale})
    assert done.returncode == 2
    assert "'out.json' matches 0 on the head" in done.stderr and "forgot" in done.stderr
