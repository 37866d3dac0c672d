import random

import pytest

from service.analysis.drift import MAX_TRIALS, NextTrial, Trial, step
from service.analysis.environment import Difference, Environment


def versions(count, version):
    return {f"p{n:03}": version for n in range(count)}


def search(count, fails, installs=lambda new: True, added=(), driver="1"):
    """`fails` and `installs` get the numbers of the packages that are at their new version."""
    green = Environment(driver="1", packages=versions(count, "1") | {"steady": "1"})
    packages = versions(count, "2") | {"steady": "1"} | dict.fromkeys(added, "1")
    red, trials = Environment(driver=driver, packages=packages), []
    while isinstance(result := step(green, red, trials), NextTrial):
        assert result.pins.keys() == versions(count, "").keys()
        assert result.pins not in [trial.pins for trial in trials]
        new = {int(name[1:]) for name, version in result.pins.items() if version == "2"}
        outcome = "failed" if fails(new) else "passed"
        trials.append(Trial(result.pins, outcome if installs(new) else "uninstallable"))
    return result, len(trials)


@pytest.mark.parametrize("guilty", range(16))
def test_one_of_sixteen_is_found_in_few_runs(guilty):
    finding, runs = search(16, lambda new: guilty in new)
    assert (finding.cause, finding.pins) == ("packages", {f"p{guilty:03}": "1"})
    assert finding.guilty == [Difference(f"p{guilty:03}", "1", "2")]
    assert runs <= 10


def test_two_packages_that_each_break_it_are_both_pinned():
    assert list(search(8, lambda new: new & {1, 6})[0].pins) == ["p001", "p006"]


def test_two_that_break_it_only_together_need_one_pin():
    assert list(search(8, lambda new: new >= {1, 6})[0].pins) in (["p001"], ["p006"])


def test_packages_that_only_install_together_are_pinned_together():
    finding, _ = search(6, lambda new: 4 in new, installs=lambda new: (0 in new) == (4 in new))
    assert list(finding.pins) == ["p000", "p004"]


def test_old_versions_that_are_gone_leave_suspects():
    finding, runs = search(3, bool, installs=lambda new: False)
    assert (finding.cause, len(finding.guilty), finding.pins, runs) == ("suspected", 3, {}, 1)


def test_a_failure_with_the_old_versions_clears_the_packages():
    finding, runs = search(3, lambda new: True, driver="2")
    assert (finding.cause, finding.guilty, runs) == ("elsewhere", [], 1)
    assert finding.moved[0] == Difference("driver", "1", "2")


@pytest.mark.parametrize("moved", [0, 2])
def test_a_new_package_is_suspected_once_pins_do_not_help(moved):
    finding, _ = search(moved, lambda new: True, added=["plugin"])
    assert (finding.cause, finding.guilty) == ("suspected", [Difference("plugin", None, "1")])


def test_a_flaky_job_blames_no_package():
    assert search(4, lambda new: False)[0].cause == "flaky"


def test_nothing_moved():
    finding, runs = search(0, lambda new: True)
    assert (finding.cause, finding.moved, runs) == ("elsewhere", [], 0)


@pytest.mark.parametrize(
    ("installs", "cause", "pins"),
    [
        (lambda pins: "p041" in pins, "packages", {"p041": "1"}),
        (lambda pins: True, "flaky", {}),
        (lambda pins: False, "unknown", {}),
    ],
)
def test_a_release_that_breaks_set_up_is_found_with_no_record_of_it(installs, cause, pins):
    green, trials = Environment(packages=versions(100, "1")), []
    while isinstance(result := step(green, None, trials), NextTrial):
        trials.append(Trial(result.pins, "passed" if installs(result.pins) else "uninstallable"))
    assert (result.cause, result.pins, result.minimal) == (cause, pins, True)


def test_julia_packages_are_named_without_a_search():
    green, red = (Environment(packages={"CUDA_Compiler_jll": v}) for v in ("0.4.3", "0.4.4"))
    finding = step(green, red, [], can_pin=False)
    assert finding.guilty == [Difference("CUDA_Compiler_jll", "0.4.3", "0.4.4")]


@pytest.mark.parametrize("seed", range(40))
def test_the_stated_pins_always_fix_it_within_the_limit(seed):
    chance = random.Random(seed)
    count = chance.randint(1, 60)
    guilty = set(chance.sample(range(count), min(count, chance.randint(1, 5))))
    finding, runs = search(count, lambda new: new & guilty)
    pinned = {int(name[1:]) for name in finding.pins}
    assert runs <= MAX_TRIALS
    assert pinned == guilty if finding.minimal else pinned >= guilty
