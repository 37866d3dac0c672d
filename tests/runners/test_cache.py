import os

from service.runners.cache import BUILT, LIVE, MIRRORS, Cache

MEGABYTE = 2**20


def fill(cache, name, used):
    with cache.side(name) as folder:
        (folder / BUILT).mkdir()
        (folder / BUILT / "data").write_bytes(os.urandom(MEGABYTE))
    os.utime(f"{folder}.lock", (used, used))
    return folder


def test_the_longest_unused_goes_first(tmp_path):
    cache = Cache(tmp_path, int(2.5 * MEGABYTE))
    folders = [fill(cache, name, used) for used, name in enumerate("abc")]
    with cache.side("a"):
        pass
    cache.trim()
    assert [folder.exists() for folder in folders] == [True, False, True]


def test_what_is_in_use_stays_however_small_the_budget(tmp_path):
    cache = Cache(tmp_path, 0)
    with cache.side("a") as side, cache.shared(MIRRORS, "b") as mirror, cache.scratch() as scratch:
        (side / LIVE).mkdir()
        cache.trim()
        assert all(folder.exists() for folder in (side / LIVE, mirror, scratch))
    cache.trim()
    assert not list(tmp_path.glob("*/*"))


def test_one_side_wanted_twice_is_two_folders(tmp_path):
    cache = Cache(tmp_path, 0)
    with cache.side("a") as one, cache.side("a") as other:
        assert one != other
    with cache.side("a") as again:
        assert again == one
