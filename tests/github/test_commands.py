import pytest

from service.github.commands import MAX_COMMANDS, commands_in
from service.github.payloads import Comment

COMPANION = {"repository": "JuliaGPU/CUDA.jl", "number": 12}


def read(body):
    comment = Comment(id=1, body=body, user={"login": "a"}, html_url="", created_at=0, updated_at=0)
    wanted = {"verb", "job", "companion", "sha", "reason"}
    return [c.model_dump(include=wanted, exclude_none=True) for c in commands_in("o/r", 1, comment)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run", {"verb": "run"}),
        ("run `Bench`", {"verb": "run", "job": "Bench"}),
        ("run test (cupy=13.6, os=a)", {"verb": "run", "job": "test (cupy=13.6, os=a)"}),
        (
            "run cuda with JuliaGPU/CUDA.jl#12",
            {"verb": "run", "job": "cuda", "companion": COMPANION},
        ),
        (
            "run With https://github.com/JuliaGPU/CUDA.jl/pull/12/files",
            {"verb": "run", "companion": COMPANION},
        ),
        ("approve", {"verb": "approve"}),
        ("approve `ABCDEF1`", {"verb": "approve", "sha": "abcdef1"}),
        ("cancel", {"verb": "cancel"}),
        ("accept", {"verb": "accept"}),
        ("accept It fixes `scan`", {"verb": "accept", "reason": "It fixes `scan`"}),
    ],
)
def test_commands(line, expected):
    assert read(f"/lockstep {line}") == [expected]


@pytest.mark.parametrize(
    "line",
    [
        "",
        "rerun",
        "approve abc",
        "approve main",
        "approve abcdef1 abcdef2",
        "cancel bench",
        "run cuda with",
        "run cuda with CUDA.jl",
        "run cuda with o/..#1",
        "run cuda with o/r#0",
        "run " + "x" * 1000,
    ],
    ids=lambda line: line[:30],
)
def test_what_is_not_understood_asks_for_help(line):
    assert read(f"/lockstep {line}") == [{"verb": "help"}]


@pytest.mark.parametrize(
    "body",
    [
        "Thanks!\r\n\r\n/lockstep cancel\r\n",
        "\ufeff/lockstep cancel",
        "  /Lockstep \t CANCEL  ",
        "/lockstep\u00a0cancel",
        "```\n/lockstep run\n```\r/lockstep cancel",
        "```a``` is odd\n<!-- a note -->\n/lockstep cancel",
    ],
)
def test_as_people_type_it(body):
    assert read(body) == [{"verb": "cancel"}]


@pytest.mark.parametrize(
    "body",
    [
        None,
        "Write /lockstep approve to start it",
        "`/lockstep approve`",
        "> /lockstep approve",
        "    /lockstep approve",
        "/lockstepper approve",
        "~~~\n/lockstep approve\n~~~",
        "````text\n```\n/lockstep approve\n````",
        "<!--\n/lockstep approve\n-->",
        "A pasted log <!--\n/lockstep approve\n-->",
        "> a quoted log\u2028/lockstep approve",
        "<!-- lockstep:report -->\n/lockstep approve",
    ],
)
def test_a_mention_is_not_a_command(body):
    assert read(body) == []


def test_several_commands_keep_their_order_up_to_a_limit():
    assert [c["verb"] for c in read("/lockstep cancel\n/lockstep run")] == ["cancel", "run"]
    assert len(read("/lockstep run\n" * 1000)) == MAX_COMMANDS
