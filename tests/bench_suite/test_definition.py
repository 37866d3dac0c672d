import pytest

from bench_suite import benchmark
from bench_suite.definition import parse_threshold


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
