import time

import pytest

from bench_suite import Timed, benchmark
from bench_suite.definition import parse_threshold
from bench_suite.worker.cupti import _busy_time
from bench_suite.worker.timing import time_slice


@pytest.mark.parametrize(("text", "share"), [("2%", 0.02), (" 0.5 % ", 0.005), ("150%", 1.5)])
def test_a_threshold_is_a_percentage(text, share):
    assert parse_threshold(text) == share


@pytest.mark.parametrize("text", [2, 0.02, "2", "0%", "-1%", "nan%", "2%%", "1,5%"])
def test_any_other_threshold_is_refused(text):
    with pytest.raises(ValueError, match='such as "2%"'):
        parse_threshold(text)


def test_slips_in_the_decorator_name_the_fix():
    with pytest.raises(TypeError, match="needs a name"):
        benchmark(lambda xp: None)
    with pytest.raises(TypeError, match=r"write dtype=\['float32'\]"):
        benchmark("scan/{dtype}", dtype="float32")


def test_reset_precedes_every_call_and_is_not_timed():
    events = []

    def reset():
        events.append("reset")
        time.sleep(0.02)

    timed = Timed(lambda: events.append("call"), reset=reset)
    mean = time_slice(timed, lambda: events.append("wait"), 0.05, settle=True).time
    assert len(events) >= 8
    assert events == ["reset", "wait", "call", "wait"] * (len(events) // 4)
    assert mean < 10e6


def test_overlapping_kernels_count_once():
    assert _busy_time([(10, 20), (0, 5), (12, 15), (18, 30)]) == 25
