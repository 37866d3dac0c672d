import json
import random

import pytest

from service.analysis.environment import Environment
from service.analysis.measurement import Generation, Measured, Measurement
from service.formats import lockstep as own_format


def custom(**rows):
    return [{"name": name, "value": value, "unit": unit} for name, (value, unit) in rows.items()]


def saved(value, device="H100", definition="v1"):
    generation = Generation(0, [], [value * factor for factor in (0.99, 1, 1.01)])
    row = Measured("scan", generations=[generation], definition=definition)
    return json.loads(own_format.write(Measurement([row], Environment("cuda", device))))


@pytest.fixture
def compare(lockstep, tmp_path):
    def run(old, new, *options):
        for name, document in ("old.json", old), ("new.json", new):
            (tmp_path / name).write_text(json.dumps(document))
        done = lockstep("compare", "old.json", "new.json", "--format", "json", *options)
        assert "NaN" not in done.stdout and not done.stderr
        report = json.loads(done.stdout)
        return done.returncode, {row["name"]: row for row in report["benchmarks"]}, report["notes"]

    return run


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items()}


def test_units_are_converted_and_a_small_unpaired_change_is_only_shown(compare):
    status, rows, notes = compare(
        custom(a=(990, "ns"), heap=(2, "MB")), custom(a=(1.1, "us"), heap=(2000, "kB"))
    )
    assert (status, round(rows["a"]["ratio"], 2), rows["heap"]["ratio"]) == (0, 1.11, 1)
    assert verdicts(rows) == {"a": "inconclusive", "heap": "unchanged"}
    assert "not paired" in " ".join(notes)


def test_each_row_has_its_own_direction(compare):
    status, rows, _ = compare(
        custom(rate=(100, "req/s"), slow=(10, "ms"), fast=(10, "ms")),
        custom(rate=(50, "req/s"), slow=(20, "ms"), fast=(5, "ms")),
    )
    assert status == 1
    assert verdicts(rows) == {"rate": "regressed", "slow": "regressed", "fast": "improved"}


def test_zero_has_no_ratio(compare):
    _, rows, _ = compare(custom(a=(0, "ns"), b=(0, "ns")), custom(a=(0, "ns"), b=(5, "ns")))
    assert verdicts(rows) == {"a": "unchanged", "b": "regressed"}
    assert rows["a"]["ratio"] is rows["b"]["ratio"] is None


def test_a_rename_is_one_removed_and_one_added(compare):
    status, rows, _ = compare(custom(old=(1, "ns")), custom(new=(1, "ns")))
    assert (status, verdicts(rows)) == (0, {"new": "added", "old": "removed"})


def test_an_unknown_direction_is_never_guessed(compare):
    files = custom(heap=(100, "MB")), custom(heap=(200, "MB"))
    status, rows, notes = compare(*files)
    assert (status, rows["heap"]["verdict"]) == (0, "inconclusive")
    assert "--higher-is-better" in " ".join(notes)
    assert compare(*files, "--lower-is-better")[1]["heap"]["verdict"] == "regressed"
    assert compare(*files, "--higher-is-better")[1]["heap"]["verdict"] == "improved"


def test_a_noisy_suite_raises_the_bar_but_not_past_a_doubling(compare):
    noise = random.Random(0)
    old = {f"row{i}": (100, "ns") for i in range(80)}
    new = {name: (100 * noise.lognormvariate(0, 0.07), "ns") for name in old}
    _, rows, _ = compare(custom(**old), custom(**new | {"row0": (200, "ns")}))
    assert sum(row["ratio"] > 1.15 for row in rows.values()) > 1
    assert [name for name, row in rows.items() if row["verdict"] != "inconclusive"] == ["row0"]


def test_saved_runs(compare):
    assert compare(saved(100), saved(200))[0] == 1
    assert compare(saved(100), saved(200), "--threshold", "150%")[0] == 0
    status, rows, _ = compare(saved(100), saved(200, definition="v2"))
    assert (status, rows["scan"]["edited"]) == (0, True)


def test_another_device_is_named_and_never_gates(compare):
    status, rows, notes = compare(saved(100), saved(200, device="T4"))
    assert (status, rows["scan"]["verdict"], rows["scan"]["ratio"]) == (0, "inconclusive", 2)
    assert "H100 and T4" in " ".join(notes)


def test_one_paired_file_shows_its_own_comparison(lockstep, tmp_path):
    values = [99.8, 99.9, 100, 100, 100.1, 100.2]
    generations = [Generation(stage, values, [1.05 * v for v in values]) for stage in (0, 1)]
    measurement = Measurement([Measured("a", generations=generations)], *[Environment()] * 2)
    (tmp_path / "pair.json").write_bytes(own_format.write(measurement))
    (tmp_path / "alone.json").write_text(json.dumps(saved(1)))
    paired, alone = lockstep("compare", "pair.json"), lockstep("compare", "alone.json")
    assert paired.returncode == 1 and "regressed: a" in paired.stdout
    assert alone.returncode == 2 and "name a second file" in alone.stderr


def test_a_bad_file_is_named(lockstep, tmp_path):
    (tmp_path / "cut.json").write_text('[{"name": "a", ')
    done = lockstep("compare", "cut.json", "cut.json")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("lockstep: cut.json is not valid JSON")
