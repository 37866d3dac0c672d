import pytest

from service.analysis.coverage.lines import Reading, Totals
from service.analysis.coverage.paths import align, locate
from service.formats import coverage
from tests.support.coverage import covered
from tests.support.programs import sample

PYTHON = [
    "setup.py",
    "src/pkg/__init__.py",
    "src/pkg/utils.py",
    "tests/utils.py",
    "tests/test_a.py",
]
JULIA = ["src/Toy.jl", "src/array.jl", "src/utils.jl", "util.jl", "lib/Sub/src/Sub.jl"]
TWINS = ["a/x.py", "a/y.py", "b/x.py", "b/z.py"]
SITE = "/opt/env/lib/python3.12/site-packages"


def reading(names, roots=()):
    """File N has line N alone, so that each can be traced."""
    return Reading({name: covered("." * n + "+") for n, name in enumerate(names)}, list(roots))


def traced(names, located):
    return {
        name: next((path for path, file in located.files.items() if file.lines >> n & 1), None)
        for n, name in enumerate(names, 1)
    }


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (PYTHON, {"./src/pkg/utils.py": "src/pkg/utils.py", "gen/utils.py": None}),
        (PYTHON, {"/ci/w/src/pkg/utils.py": "src/pkg/utils.py", "/ci/w/out/tests/utils.py": None}),
        (PYTHON, {"C:/W/Src/PKG/utils.py": "src/pkg/utils.py", "c:/w/setup.py": "setup.py"}),
        (PYTHON, {"../src/pkg/utils.py": "src/pkg/utils.py"}),
        (PYTHON, {"pkg/utils.py": "src/pkg/utils.py", "tests/utils.py": "tests/utils.py"}),
        (PYTHON, {"/app/pkg/utils.py": "src/pkg/utils.py", "/app/pkg/__init__.py": PYTHON[1]}),
        (PYTHON, {"/a/lib/setup.py": "setup.py", "D:/lib/tests/utils.py": "tests/utils.py"}),
        (
            PYTHON,
            {"/w/build/lib.linux/pkg/utils.py": "src/pkg/utils.py", "/w/setup.py": "setup.py"},
        ),
        (
            PYTHON,
            {
                f"{SITE}/pkg/utils.py": "src/pkg/utils.py",
                f"{SITE}/numpy/__init__.py": None,
                f"{SITE}/numpy/tests/utils.py": None,
                f"{SITE}/numpy/setup.py": None,
                "/w/tests/test_a.py": "tests/test_a.py",
            },
        ),
        (
            JULIA,
            {
                "/w/toy/src/Toy.jl": "src/Toy.jl",
                "array.jl": None,
                "util.jl": None,
                "/cache/depots/7/packages/GPUArrays/aB3dE/src/utils.jl": None,
                "/usr/share/julia/stdlib/v1.12/Test/src/utils.jl": None,
            },
        ),
        (JULIA, {"array.jl": None, "utils.jl": None, "strings/io.jl": None}),
        (
            JULIA,
            {
                "/u/.julia/packages/Sub/aB3dE/src/Sub.jl": "lib/Sub/src/Sub.jl",
                "/u/.julia/packages/Other/aB3dE/src/utils.jl": None,
            },
        ),
        (TWINS, {"x.py": "a/x.py", "y.py": "a/y.py"}),
        (["x.py", *TWINS], {"x.py": "b/x.py", "z.py": "b/z.py"}),
        (["x.py", "y.py", *TWINS], {"/w/a/x.py": "a/x.py", "/w/y.py": "y.py"}),
    ],
)
def test_names_are_mapped_or_dropped(paths, expected):
    located = locate(reading(expected), paths)
    assert traced(expected, located) == expected
    assert (located.ambiguous, located.outside) == ({}, list(expected.values()).count(None))


@pytest.mark.parametrize(
    ("names", "roots", "ambiguous"),
    [
        (["x.py"], [], {"x.py": ["a/x.py", "b/x.py"]}),
        (["x.py", "y.py", "z.py"], ["/w/a", "/w/b"], {"x.py": ["a/x.py", "b/x.py"]}),
        ([f"{SITE}/x.py"], [], {f"{SITE}/x.py": ["a/x.py", "b/x.py"]}),
        (["/w/a/x.py", "/w/a/y.py", "/opt/dep/b/z.py"], [], {"/opt/dep/b/z.py": ["b/z.py"]}),
        (["/w/a/y.py", "/dep/a/y.py"], [], {"/w/a/y.py": ["a/y.py"], "/dep/a/y.py": ["a/y.py"]}),
    ],
)
def test_an_ambiguous_name_is_reported_and_counts_for_nothing(names, roots, ambiguous):
    located = locate(reading(names, roots), TWINS)
    assert located.ambiguous == ambiguous
    assert {name for name, path in traced(names, located).items() if not path} == set(ambiguous)


def test_a_known_checkout_settles_the_root():
    names = ["/w/a/y.py", "/dep/a/y.py", "/dep/a/x.py"]
    assert list(traced(names, locate(reading(names), TWINS, "/w")).values()) == [
        "a/y.py",
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("name", "paths", "totals"),
    [
        ("julia-native.info", [*JULIA, "src/Test.jl", "src/optimize.jl"], Totals(1, 12, 11)),
        (
            "lcov-windows-paths.info",
            ["calculator.cpp", "main.cpp", "sub/calculator.cpp"],
            Totals(3, 19, 17),
        ),
        (
            "cobertura-coveragepy-windows.xml",
            [f"python/foobar/tests/{name}.py" for name in ("test_sample", "bar/a", "foo/a")],
            Totals(3, 12, 9),
        ),
    ],
)
def test_samples(name, paths, totals):
    located = locate(coverage.read(sample(f"samples/coverage/{name}").read_bytes(), name), paths)
    assert (Totals.of(located.files.values()), located.ambiguous) == (totals, {})


@pytest.mark.parametrize(
    ("known", "whole", "expected"),
    [
        (
            ["src/a.jl"],
            False,
            {"/w/src/a.jl": "src/a.jl", "/w/src/b.jl": "src/b.jl", "a.jl": "a.jl"},
        ),
        (["src/pkg/a.py"], False, {"pkg/a.py": "src/pkg/a.py", "pkg/b.py": "src/pkg/b.py"}),
        (["setup.py"], False, {"pkg/setup.py": "pkg/setup.py"}),
        (["src/pkg/a.py"], False, {f"{SITE}/pkg/a.py": "src/pkg/a.py"}),
        (["/2/a.c", "/2/b.c"], True, {"/1/a.c": "/2/a.c", "/1/b.c": "/2/b.c", "/1/c.c": "/2/c.c"}),
    ],
)
def test_without_a_repository_every_file_stays(known, whole, expected):
    assert traced(expected, align(reading(expected), known, whole)) == expected
