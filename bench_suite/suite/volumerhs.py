"""The volume term of a discontinuous Galerkin solver for the compressible Euler equations."""

from types import ModuleType

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect, on_host, require
from bench_suite.suite._data import Array, poisoned, seeded
from bench_suite.suite._kernels import raw_kernel

ELEMENTS = 240_000
CHECKED_ELEMENTS = 32
GRAVITY, HEAT_RATIO = 9.81, 1.4

# The layout of volumerhs.cu.
NODES = (5, 5, 5)
FIELDS, GEOMETRY_FIELDS = 5, 14
MASS, INVERSE_MASS, HEIGHT = 9, 10, 13
GEOMETRY_FIELDS_READ = 12  # all but the two horizontal coordinates

LOBATTO_POINTS = np.array([-1, -((3 / 7) ** 0.5), 0, (3 / 7) ** 0.5, 1])


@benchmark("integration/volumerhs", gpu_only=True)
def volume_term(xp: ModuleType) -> Timed:
    state = seeded(xp, (ELEMENTS, FIELDS, *NODES))
    geometry = seeded(xp, (ELEMENTS, GEOMETRY_FIELDS, *NODES), seed=2)
    rhs = poisoned(xp, state.shape)
    grid, block, gravity = (ELEMENTS,), (state[0, 0].size,), np.float32(GRAVITY)
    raw_kernel(xp, "volumerhs.cu", "make_physical")(grid, block, (state, geometry, gravity))
    kernel = raw_kernel(xp, "volumerhs.cu", "volume_term")
    derivative = xp.asarray(derivative_matrix().astype(np.float32))
    arguments = (rhs, state, geometry, derivative, gravity, np.float32(HEAT_RATIO))

    def call() -> Array:
        kernel(grid, block, arguments)
        return rhs

    def check(result: Array) -> None:
        require(np.isfinite(on_host(result.sum())), "some values are unwritten or not finite")
        expected = reference(_sample(state), _sample(geometry)).astype(np.float32)
        # Terms cancel, so rounding errors follow the largest values, not each result.
        expect(_sample(result), expected, absolute=1e-5 * float(abs(expected).max()))

    field_bytes = state.nbytes // FIELDS
    return Timed(call, check, bytes_moved=(2 * FIELDS + GEOMETRY_FIELDS_READ) * field_bytes)


def derivative_matrix() -> Array:
    """Takes a polynomial's values at the Lobatto points to its slopes there."""
    gaps = LOBATTO_POINTS[:, None] - LOBATTO_POINTS + np.eye(LOBATTO_POINTS.size)
    products = gaps.prod(axis=1)
    matrix = products[:, None] / products / gaps
    return matrix - np.diag(matrix.sum(axis=1))


def reference(state: Array, geometry: Array) -> Array:
    """The same term in Float64, from the Cartesian fluxes. Axes: element, field, k, j, i."""
    state, geometry = state.astype(np.float64), geometry.astype(np.float64)
    density, momentum, energy = state[:, 0], state[:, 1:4], state[:, 4]
    velocity = momentum / density[:, None]
    kinetic = (momentum * velocity).sum(axis=1) / 2
    pressure = (HEAT_RATIO - 1) * (energy - kinetic - density * GRAVITY * geometry[:, HEIGHT])

    cartesian = velocity[:, :, None] * state[:, None]  # element, coordinate, field, k, j, i
    for coordinate in range(3):
        cartesian[:, coordinate, 1 + coordinate] += pressure
    cartesian[:, :, 4] += velocity * pressure[:, None]
    metric = geometry[:, :MASS].reshape(-1, 3, 3, *NODES)
    flux = np.einsum("e...,erc...,ecf...->ref...", geometry[:, MASS], metric, cartesian)

    derivative = derivative_matrix()
    rhs = geometry[:, INVERSE_MASS, None] * (
        np.einsum("ni,efkjn->efkji", derivative, flux[0])
        + np.einsum("nj,efkni->efkji", derivative, flux[1])
        + np.einsum("nk,efnji->efkji", derivative, flux[2])
    )
    rhs[:, 3] -= density * GRAVITY
    return rhs


def _sample(array: Array) -> Array:
    """Evenly spaced elements, with the first and the last, on the host."""
    elements = np.linspace(0, len(array) - 1, CHECKED_ELEMENTS, dtype=int).tolist()
    return np.stack([on_host(array[element]) for element in elements])
