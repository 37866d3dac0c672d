"""What a result is held to before it is timed."""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from bench_suite.definition import WrongResult
from bench_suite.suite._data import Array

# A million Float32 terms added one by one, the worst order there is, drift by a few parts in 1e5.
SUM_TOLERANCE = 2e-4


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise WrongResult(complaint)


def on_host(array: Array) -> Array:
    return array.get() if hasattr(array, "__cuda_array_interface__") else np.asarray(array)


def expect_layout(result: Array, shape: tuple[int, ...], dtype: object) -> None:
    require(
        result.shape == shape and result.dtype == dtype,
        f"got {result.dtype} of shape {result.shape}, expected {dtype} of shape {shape}",
    )


def expect(result: Array, expected: Array, *, relative: float = 0, absolute: float = 0) -> None:
    """The same shape, type and values: exactly, unless a tolerance is given. NaN never passes."""
    result, expected = on_host(result), on_host(expected)
    expect_layout(result, expected.shape, expected.dtype)
    if relative or absolute:
        right = abs(result - expected) <= absolute + relative * abs(expected)
    else:
        right = result == expected
    if not right.all():
        first = int(right.argmin())
        raise WrongResult(
            f"{right.size - np.count_nonzero(right)} of {right.size} values are wrong: "
            f"element {first} is {result.flat[first]}, expected {expected.flat[first]}"
        )


def expect_sums(result: Array, terms: Array, add: Callable[..., Array], axis: int | None) -> None:
    """`add` is NumPy's sum or cumsum. Integers must be exact; floats are added in Float64."""
    if terms.dtype.kind == "f":
        precise = add(terms, axis, np.float64)
        expect(result, precise.astype(terms.dtype), relative=SUM_TOLERANCE)
    else:
        expect(result, add(terms, axis))


def expect_new_array(xp: ModuleType, result: Array, source: Array, expected: Array) -> None:
    """A view would have the right values too, with none of the work done."""
    require(not xp.may_share_memory(result, source), "the result is a view of the input")
    require(result.flags.c_contiguous, "the result's elements were not put in order in memory")
    expect(result, expected)


def expect_distribution(values: Array, low: float, high: float, mean: float, spread: float) -> None:
    """Independent draws from [low, high], with this mean and standard deviation."""
    values = on_host(values).ravel()
    require(low <= values.min() and values.max() <= high, f"values lie outside [{low}, {high}]")
    scores = (values.astype(np.float64) - mean) / spread
    errors = {
        "mean": scores.mean(),
        "variance": np.square(scores).mean() - 1,
        "correlation of neighbours": (scores[1:] * scores[:-1]).mean(),
    }
    for statistic, error in errors.items():
        # At least seven standard errors, for uniform and for normal values.
        require(abs(error) < 10 / scores.size**0.5, f"the {statistic} is off by {error:.3g}")


def expect_uniform(values: Array) -> None:
    expect_distribution(values, 0, 1 - 2**-24, mean=0.5, spread=12**-0.5)
