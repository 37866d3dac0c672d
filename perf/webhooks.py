"""Verifying and reading a delivery, beside gidgethub (install it first): python -m perf.webhooks"""

import json
import timeit
from functools import partial

from gidgethub.sansio import Event

from service.github.webhook import receive
from tests.support.standin.deliveries import signed

SECRET = "secret"


def push(commits):
    person = {"name": "Lockstep", "email": "perf@lockstep.invalid", "username": "lockstep"}
    commit = {
        "id": "a" * 40,
        "message": "Tune the scan kernel\n\n" + "It is quicker on small arrays. " * 8,
        "author": person,
        "committer": person,
        "modified": [f"src/kernels/file_{number}.jl" for number in range(10)],
    }
    links = {f"link_{number}_url": f"https://api.github.com/{number:040}" for number in range(80)}
    return {
        "ref": "refs/heads/main",
        "before": "b" * 40,
        "after": "a" * 40,
        "commits": [commit] * commits,
        "head_commit": commit,
        "repository": {"full_name": "example/library"} | links,
        "sender": {"login": "maintainer"},
    }


def main():
    print("| Push | Size | Lockstep | gidgethub | Ratio |\n|---|---|---|---|---|")
    for commits in (1, 2048):  # GitHub lists no more
        body = json.dumps(push(commits)).encode()
        headers = {name.lower(): value for name, value in signed("push", body, SECRET).items()}
        readers = [
            partial(receive, headers, body, SECRET),
            partial(Event.from_http, headers, body, secret=SECRET),
        ]
        rounds = [[timeit.timeit(reader, number=1) for reader in readers] for _ in range(200)]
        ours, theirs = (min(times) * 1000 for times in zip(*rounds, strict=True))
        times = f"{ours:.3f} ms | {theirs:.3f} ms | {ours / theirs:.2f}"
        print(f"| {commits} commits | {len(body) / 1000:,.0f} KB | {times} |")


if __name__ == "__main__":
    main()
