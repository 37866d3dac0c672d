from service.analysis.coverage.changes import Change, Edit
from service.formats.diff import read
from service.git import diff, sources
from service.git.repository import Repository

BODY = "".join(f"line {n}\n" for n in range(20))


def test_attributes_and_settings_neither_hide_nor_reshape_it(repo):
    base = repo.commit({"a.py": "a\nb\nc\n", "b.jl": "x\n", "old.py": BODY, "big.bin": b"\0"})
    attributes = "*.py -diff\n*.jl diff=hidden\n"
    head = repo.commit(
        {".gitattributes": attributes, "a.py": "A\nb\nc \n", "b.jl": "y\n", "big.bin": b"\1"}
        | {"old.py": None, "new.py": BODY + "z\n"}
    )
    settings = {
        "diff.hidden.textconv": "true",
        "diff.external": "true",
        "diff.noprefix": "true",
        "diff.renames": "false",
        "diff.renameLimit": "1",
        "diff.interHunkContext": "9",
        "color.ui": "always",
        "core.bigFileThreshold": "1",
    }
    for name, value in settings.items():
        repo.git("config", name, value)
    expected = [
        Change("a.py", "a.py", [Edit(1, 1, [b"a"], 1), Edit(3, 3, [b"c"], 1)]),
        Change("b.jl", "b.jl", [Edit(1, 1, [b"x"], 1)]),
        Change("old.py", "new.py", [Edit(21, 21, [], 1)]),
    ]
    repository, endings = Repository(repo.path), [".py", ".jl"]
    assert read(diff.between(repository, base, head, endings), "") == expected
    assert read(diff.to_working_tree(repository, base, endings), "") == expected


def test_untracked_files_count_and_the_index_is_left_alone(repo):
    base = repo.commit({"old.py": BODY, ".gitignore": "built.py\n"})
    repo.write({"old.py": None, "new.py": BODY, "[odd]*.py": "x\n", "built.py": "x\n"})
    index = (repo.path / ".git/index").read_bytes()
    assert read(diff.to_working_tree(Repository(repo.path), base, [".py"]), "") == [
        Change(None, "[odd]*.py", [Edit(1, 1, [], 1)]),
        Change("old.py", "new.py"),
    ]
    assert (repo.path / ".git/index").read_bytes() == index


def test_sources_are_the_same_from_a_commit_and_from_the_folder(repo, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_BYTES", 3)
    monkeypatch.setattr(sources, "MAX_SOURCE_BYTES", 50)
    files = {"a.py": b"one\ntwo", "d/b c.py": b"", "z.py": b"\n\n"}
    commit, repository = repo.commit(files | {"large.py": BODY}), Repository(repo.path)
    for tree in sources.at_commit(repository, commit), sources.in_working_tree(repository):
        assert set(tree.paths) == {*files, "large.py"}
        assert dict(tree.read(["a.py", "absent.py", "d", "d/b c.py", "large.py", "z.py"])) == files
