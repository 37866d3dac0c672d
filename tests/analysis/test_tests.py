from service.analysis.tests import Case, classify, flaky_names


def run(**outcomes):
    return [Case(name, outcome) for name, outcome in outcomes.items()]


def names(cases):
    return [case.name for case in cases]


def test_failures_are_sorted_by_what_the_base_did():
    head = run(broke="failed", added="failed", old="failed", fixed="passed", idle="skipped")
    found = classify(head, run(broke="passed", old="failed", fixed="failed", idle="failed"))
    assert names(found.newly_failing) == ["broke", "added"]
    assert names(found.already_failing) == ["old"]
    assert (found.passed, found.failed, found.skipped, found.fixed) == (1, 3, 1, 1)


def test_with_no_base_a_failure_is_not_called_new():
    assert not classify(run(a="failed")).compared
    assert classify(run(a="failed"), []).compared


def test_both_outcomes_on_one_commit_make_a_test_flaky():
    first = run(a="passed", b="failed", c="skipped")
    again = [*run(a="failed", b="failed", c="failed"), Case("retried", "passed", flaky=True)]
    found = classify(again, [], flaky_names([first, again]))
    assert (names(found.flaky), names(found.newly_failing)) == (["a", "retried"], ["b", "c"])
