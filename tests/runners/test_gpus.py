"""Choosing and locking cards. NVML's answers are made up here, since CI has no GPU."""

import threading
from contextlib import ExitStack

import pytest

from service.pipeline.tags import satisfies
from service.runners import gpus, nvml
from service.runners.processes import Access, Shell, Stop, Stopped
from tests.support.service import until

CARDS = [
    nvml.Card("GPU-aa", 0, "NVIDIA H100 80GB HBM3", "9.0", "580"),
    nvml.Card("GPU-bb", 1, "NVIDIA A100-PCIE-40GB", "8.0", "580"),
]


@pytest.fixture(autouse=True)
def load(monkeypatch):
    """Holds the cards that another program is using."""
    busy = set()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(nvml, "cards", lambda: CARDS)
    monkeypatch.setattr(nvml.Card, "busy", lambda card: card.uuid in busy)
    return busy


def ids(found):
    return [gpu.id for gpu in found]


def test_tags_are_detected_and_lead_to_the_right_card():
    found = gpus.visible()
    assert satisfies(gpus.tags(found), ["cuda", "nvidia", "gpu=h100", "cap=8.0", "gpus>=2"])
    assert ids(gpus.matching(found, ["linux", "gpu=a100"])) == ["GPU-bb"]
    assert ids(gpus.matching(found, ["cap>=8.6"])) == ["GPU-aa"]
    assert gpus.tags([]) == {"cpu"}


@pytest.mark.parametrize(
    ("chosen", "expected"), [("1", ["GPU-bb"]), ("GPU-a", ["GPU-aa"]), ("", [])]
)
def test_only_visible_cards_are_offered(monkeypatch, chosen, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert ids(gpus.offered(None, expected=False)) == expected


def test_only_the_jobs_card_is_passed_through(monkeypatch, tmp_path):
    for name in ("nvidia2", "nvidia5", "nvidiactl", "nvidia-uvm"):
        (tmp_path / name).touch()
    monkeypatch.setattr(gpus, "DEVICES", tmp_path)
    monkeypatch.setattr(gpus.pynvml, "nvmlDeviceGetMinorNumber", lambda handle: 5)
    access = gpus.passed_through(gpus.visible()[:1], Access())
    assert {path.name for path in access.devices} == {"nvidia5", "nvidiactl", "nvidia-uvm"}
    assert not gpus.passed_through([], Access()).devices


def test_an_idle_card_is_preferred(tmp_path, load):
    load.add("GPU-aa")
    with gpus.Locks(tmp_path).hold(gpus.visible(), 1, Shell(len)) as held:
        assert ids(held) == ["GPU-bb"]


def test_jobs_that_want_both_cards_take_turns(tmp_path):
    locks, found, said, inside = gpus.Locks(tmp_path), gpus.visible(), [], []

    def job(order):
        with locks.hold(order, 2, Shell(said.append)):
            inside.append(locks.free(found))

    threads = [threading.Thread(target=job, args=[order]) for order in (found, found[::-1])]
    with locks.hold(found, 1, Shell(len)):
        for thread in threads:
            thread.start()
        until(lambda: len(said) == 2)
        assert not inside
    for thread in threads:
        thread.join()
    assert inside == [[], []]


def test_a_waiting_job_can_be_cancelled(tmp_path):
    locks, stop = gpus.Locks(tmp_path), Stop()
    shell = Shell(lambda _: stop.request("cancelled", "enough"), stop=stop)
    with ExitStack() as stack, pytest.raises(Stopped, match="enough"):
        for _ in range(3):
            stack.enter_context(locks.hold(gpus.visible(), 1, shell))


def test_the_wait_for_foreign_load_ends_with_it_or_with_the_bound(load):
    load.add("GPU-aa")
    said = []
    gpus.wait_for_quiet(gpus.visible(), 0.05, Shell(said.append))
    assert b"Measuring beside" in said[-1]
    gpus.wait_for_quiet(gpus.visible(), 3600, Shell(lambda _: load.clear()))
    assert not load
