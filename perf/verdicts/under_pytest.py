"""The rows as pytest-benchmark tests."""

import pytest
from cupy.cuda.runtime import deviceSynchronize

from perf.verdicts.peers import rows, warmed_up


@pytest.mark.parametrize("row", rows(), ids=lambda row: row.name)
def test_row(benchmark, row):
    call = warmed_up(row)

    def until_idle():
        call()
        deviceSynchronize()

    benchmark(until_idle)
