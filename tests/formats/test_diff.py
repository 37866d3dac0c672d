import codecs
import contextlib
import difflib
import random
import subprocess

import pytest

from service.analysis.coverage.changes import Change, Edit
from service.analysis.coverage.lines import spans
from service.errors import LockstepError
from service.formats import diff
from tests.support.coverage import covered
from tests.support.programs import need

BODY = "".join(f"line {n}\n" for n in range(20))
SIMPLE = b"--- a/x.py\n+++ b/x.py\n@@ -1,3 +1,3 @@\n a\n \n-b\n+c\n"


def read(data):
    return diff.read(data, "change.diff")


@pytest.mark.parametrize(
    "options",
    [[], ["-U0"], ["--no-prefix"], ["--src-prefix=old/", "--dst-prefix=head/"], ["--stat", "-p"]],
)
def test_every_kind_of_change_from_git(repo, options):
    odd = 'dir/é "q".py'
    before = {
        "moved.py": BODY,
        "gone.py": "x\n",
        odd: "-- a\nb\n",
        "a b.py": "1",
        "same.py": "s\n" * 9,
    }
    base = repo.commit(before | {"image.bin": b"\0"})
    head = repo.commit(
        {"moved.py": None, "sub/moved.py": BODY + "more\n", "gone.py": None, "empty.py": ""}
        | {odd: "++ a\nb\n", "a b.py": "2", "same.py": None, "a/same.py": "s\n" * 9}
        | {"image.bin": b"\0\1"}
    )
    changes = read(repo.git("diff", "-M", *options, base, head).encode() + b"\n")
    assert sorted(changes, key=repr) == sorted(
        [
            Change("moved.py", "sub/moved.py", [Edit(21, 21, [], 1)]),
            Change("same.py", "a/same.py"),
            Change("gone.py", None, [Edit(1, 1, [b"x"], 0)]),
            Change(None, "empty.py"),
            Change("image.bin", "image.bin"),
            Change(odd, odd, [Edit(1, 1, [b"-- a"], 1)]),
            Change("a b.py", "a b.py", [Edit(1, 1, [b"1"], 1)]),
        ],
        key=repr,
    )


def test_a_mailed_patch(repo):
    repo.commit({"x.py": "a\n"})
    repo.commit({"x.py": "b\n"}, message="Change\n\n--- a note ---\n@@ and another")
    assert read(repo.git("format-patch", "-1", "--stdout").encode()) == [
        Change("x.py", "x.py", [Edit(1, 1, [b"a"], 1)])
    ]


def test_plain_diff_of_two_folders(tmp_path):
    for side, text in ("old", "a\n"), ("new", "a\nb\n"):
        (tmp_path / side / "src").mkdir(parents=True)
        for name in "xy":
            (tmp_path / side / "src" / name).write_text(text)
    done = subprocess.run([need("diff"), "-ru", "old", "new"], cwd=tmp_path, capture_output=True)
    assert read(done.stdout) == [Change(f"src/{n}", f"src/{n}", [Edit(2, 2, [], 1)]) for n in "xy"]


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + SIMPLE,
        SIMPLE.replace(b"\n", b"\r\n"),
        SIMPLE.replace(b" \n", b"\n"),
        SIMPLE[:-1],
    ],
)
def test_how_it_was_saved_does_not_matter(saved):
    [change] = read(saved)
    assert (change.old, change.new, spans(change.added(99))) == ("x.py", "x.py", [(3, 3)])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SIMPLE[:-3], "cut short"),
        (SIMPLE[:22], "cut short"),
        (SIMPLE[:28], "cut short"),
        (SIMPLE * 2, "twice"),
        (SIMPLE + b"@@ -1 +1 @@\n-a\n+b\n", "out of order"),
        (b"diff --cc x.py\n", "combined"),
        (b"\x1b[1m--- a/x.py\n", "colours"),
        (SIMPLE.decode().encode("utf-16"), "UTF-8"),
    ],
)
def test_refusals_name_the_file_and_the_cause(data, cause):
    with pytest.raises(LockstepError, match=f"change.diff.*{cause}"):
        read(data)


def test_an_empty_diff_is_no_change():
    assert read(b"\n") == []


def test_lines_are_followed_through_random_edits():
    chance = random.Random(3)
    for _ in range(200):
        old = [f"{n}\n" for n in range(chance.randint(1, 30))]
        new = [line for line in old if chance.random() < 0.8]
        for n in range(chance.randint(1, 6)):
            new.insert(chance.randint(0, len(new)), f"new {n}\n")
        marks = {line: chance.choice("+-.") for line in old}
        text = "".join(difflib.unified_diff(old, new, "a/x", "b/x", n=chance.randint(0, 3)))
        [change] = read(text.encode())
        assert change.undo("".join(new).encode()) == "".join(old).encode()
        assert change.added(99) == covered(["." if line in marks else "+" for line in new]).lines
        before = covered(marks.values(), dict(enumerate(old, 1)))
        branches = {n: line for n, line in enumerate(new, 1) if line in marks}
        assert change.follow(before) == covered([marks.get(line, ".") for line in new], branches)


def test_damage_gives_a_result_or_a_message():
    chance, whole = random.Random(4), b'diff --git "a/\\303" "b/\\303"\n' + SIMPLE
    for _ in range(2000):
        at = chance.randrange(len(whole))
        piece = chance.choice([b"", b"\\", b'"', b"\n", b"0", b"999999999", b"\xff", b"+"])
        with contextlib.suppress(LockstepError):
            for change in read(whole[:at] + piece + whole[at + chance.randint(0, 4) :]):
                assert change.follow(covered("+-+")).lines.bit_count() <= 3
