import pytest

from service.pipeline.tags import lacking, satisfies

RUNNER = ["CUDA", "gpu=NVIDIA A100-SXM4-80GB", "cap=8.0", "gpus=4"]


@pytest.mark.parametrize(
    "tag", ["cuda", " Cuda ", "gpu=a100", "GPU = A100 SXM4", "cap>=8", "gpus >= 2"]
)
def test_met(tag):
    assert satisfies(RUNNER, [tag])


@pytest.mark.parametrize(
    "tag", ["rocm", "gpu=a10", "gpu=h100", "gpu=", "cap=8", "cap>=10.0", "memory>=0"]
)
def test_not_met(tag):
    assert lacking(RUNNER, ["cuda", tag]) == [tag]
