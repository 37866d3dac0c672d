import random

import pytest

from service.analysis.bisection import Finding, Probe, advance
from service.analysis.comparison import Row, Verdict


def search(costs):
    """A cost of None is a commit that does not build."""
    commits, probes = [str(i) for i in range(len(costs))], []
    while not isinstance(step := advance(commits, probes), Finding):
        base, head = (costs[int(commit)] for commit in step)
        if head is None:
            probes.append(Probe(*step, problem="it does not build"))
        else:
            verdict = Verdict.REGRESSED if head / base > 1.02 else Verdict.UNCHANGED
            probes.append(Probe(*step, Row("a", verdict, "ns", head, base, head / base)))
    return step, len(probes)


@pytest.mark.parametrize("culprit", range(1, 30))
def test_every_place_is_found_in_few_probes(culprit):
    finding, probes = search([100] * culprit + [110] * (30 - culprit))
    assert (finding.culprit, finding.last_good) == (str(culprit), str(culprit - 1))
    assert probes <= 7


def test_the_first_of_two_slowdowns_is_named():
    assert search([100] * 5 + [105] * 15 + [200] * 10)[0].culprit == "5"


@pytest.mark.parametrize("seed", range(30))
def test_commits_that_do_not_build_are_stepped_over_or_named(seed):
    draw = random.Random(seed)
    culprit = draw.randrange(1, 30)
    costs = [100] * culprit + [110] * (30 - culprit)
    for index in draw.sample(range(1, 29), 10):
        costs[index] = None
    suspects = [int(each) for each in search(costs)[0].suspects]
    assert culprit in suspects
    assert [costs[each] for each in suspects] == [None] * (len(suspects) - 1) + [110]


def test_no_slowdown_and_slow_drift_name_no_culprit():
    finding, probes = search([100] * 30)
    assert (finding.suspects, probes) == ([], 1)
    finding, _ = search([100 * 1.005**i for i in range(30)])
    assert finding.culprit is None and "spread out" in finding.problem
