import random

from service.analysis.coverage.lines import Branches
from service.store.coverage import PackedCoverage
from tests.support.coverage import covered


def test_it_comes_back_whole_from_under_a_byte_a_line():
    chance = random.Random(6)

    def file(length):
        kinds = (None, chance.getrandbits(70), 0, frozenset(), frozenset(["exit", "12"]))
        branches = {n: Branches(2, 1, chance.choice(kinds)) for n in range(1, length, 10)}
        return covered(chance.choices("+++-.", k=length), branches)

    files = {f"src/part/module{n}.py": file(250) for n in range(200)} | {"long.c": file(50_000)}
    packed = PackedCoverage().process_bind_param(files, None)
    assert PackedCoverage().process_result_value(packed, None) == files
    assert len(packed) < sum(each.lines.bit_count() for each in files.values())
