"""The `benchmark` decorator and what a benchmark's set-up returns."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar


class Skip(Exception):
    """Raise it in set-up, with the reason why the benchmark cannot run here."""


class WrongResult(Exception):
    """A benchmark's result failed its check."""


@dataclass(frozen=True)
class Timed:
    """The call to time, for a benchmark that has more to say than the call itself."""

    call: Callable[[], Any]
    # Gets the first call's result. Raising, or returning something false but None, is `broken`.
    check: Callable[[Any], Any] | None = None
    # Runs untimed before every call, for a call that consumes its input.
    reset: Callable[[], Any] | None = None
    bytes_moved: int | None = None  # read plus written, in device memory, by one call
    operations: int | None = None


SetUp = TypeVar("SetUp", bound=Callable[..., Any])


@dataclass(frozen=True)
class Benchmark:
    name: str
    set_up: Callable[..., Any]
    arguments: dict[str, Any]
    labels: tuple[str, ...]
    threshold: float | None
    timeout: float
    gpu_only: bool


registered: list[Benchmark] = []


def benchmark(
    name: str,
    /,
    *,
    threshold: str | None = None,
    timeout: float = 120,
    gpu_only: bool = False,
    **axes: Iterable[Any],
) -> Callable[[SetUp], SetUp]:
    """Register one benchmark for each combination of the axes' values.

    An axis is a list of values, or a mapping from the label that `name` shows to the value that
    set-up receives. `timeout` bounds set-up, and each call, in seconds.
    """
    if not isinstance(name, str):
        raise TypeError('a benchmark needs a name: write @benchmark("group/name")')
    share = None if threshold is None else parse_threshold(threshold)
    labelled = [_labelled(axis, values) for axis, values in axes.items()]

    def register(set_up: SetUp) -> SetUp:
        for cell in itertools.product(*labelled):
            labels = {axis: label for axis, label, _ in cell}
            arguments = {axis: value for axis, _, value in cell}
            registered.append(
                Benchmark(
                    name.format(**labels),
                    set_up,
                    arguments,
                    tuple(map(str, labels.values())),
                    share,
                    timeout,
                    gpu_only,
                )
            )
        return set_up

    return register


def parse_threshold(text: object) -> float:
    """'2%' as 0.02. A bare number is refused, since 2 and 0.02 could each mean it."""
    number, sign, rest = str(text).strip().partition("%")
    if sign and not rest and number.strip().replace(".", "", 1).isdecimal() and float(number) > 0:
        return float(f"{number.strip()}e-2")  # a division would turn 0.7% into 0.00699...
    raise ValueError(f'a threshold is a percentage above zero, such as "2%", not {text!r}')


def _labelled(axis: str, values: Iterable[Any]) -> list[tuple[str, Any, Any]]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"the axis {axis!r} needs a list of values: write {axis}=[{values!r}]")
    if isinstance(values, Mapping):
        return [(axis, label, value) for label, value in values.items()]
    return [
        (axis, value.__name__ if hasattr(value, "__name__") else value, value) for value in values
    ]
