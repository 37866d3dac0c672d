import textwrap

import pytest

from service.analysis.coverage.source import functions, marked_lines
from tests.support.coverage import covered


@pytest.mark.parametrize(
    "picture",
    [
        '''
        + @jit.rawkernel(
        +     device=True,
        + )
        + @other
        + def kernel(
        +     x,
        + ):
        +     source = """
        + not indented
        + """
        +
        + # a comment
        +     return x
        .
        . def host():
        .     pass
        ''',
        """
        . module M
        + @device_override function f(x)
        +     x
        + end
        + @device_override g(x) = x
        . h(x) = x
        . end
        """,
        """
        + // device only
        + void kernel(int n)
        + {
        +     run(n);
        + }
        . int main() {}
        """,
        """
        . if x:
        +     a = 1  # device only
        .     b = 2
        + c = 3  # LCOV_EXCL_LINE
        . d = 4
        + # COV_EXCL_START
        + e = 5
        + # COV_EXCL_STOP
        . f = 6
        """,
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_marker_takes_its_line_and_its_block(picture, ending):
    rows = textwrap.dedent(picture).strip().splitlines()
    source = ending.join(row[2:] for row in rows).encode()
    markers = [b"@jit.rawkernel", b"@device_override", b"device only"]
    assert marked_lines(source, markers) == covered([row[0] for row in rows]).lines


def test_julia_functions():
    source = '''\
        """
            documented(x) = 1
        """
        @inline function Base.sum!(x::T;
                dims = 1) where {T}
            inner(y) = y
        end
        short(x)::Int = x
        Base.:+(a::A, b::A) where {A} =
            a
        check(x) == 1 || error()
        const table = Dict(f(1) => 2)
        macro twice(ex)
        end
        function declared end
        (k::Kernel)(x) = x
        register(f(1), name = 2)
        for x in xs(1) y = 2 end
        '''
    assert list(functions("a.jl", textwrap.dedent(source).encode())) == [
        ("Base.sum!", 4, 7),
        ("short", 8, 8),
        ("Base.:+", 9, 10),
        ("twice", 13, 14),
        ("(k::Kernel)", 16, 16),
    ]


def test_c_functions():
    source = """\
        int declared(int x);
        template <class T>
        __global__ void scan(T *x,
                             int n)
        {
            if (n) {
            }
        }
        static inline int *one() {
            return 0;
        }
        """
    assert list(functions("a.cu", textwrap.dedent(source).encode())) == [
        ("scan", 3, 8),
        ("one", 9, 11),
    ]
