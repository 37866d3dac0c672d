"""Seeded damage to every kind of input, followed from its reader to the pages that show it."""

import json
import os
import random
from contextlib import suppress
from dataclasses import asdict

import pytest

from service.analysis import verdicts
from service.analysis.measurement import Conditions
from service.errors import LockstepError
from service.formats import action_history, coverage, diff, lockstep, results, tests
from service.formats.detect import kind_of
from service.pipeline import config
from service.reports import benchmarks
from service.reports.web.comparison import Table, as_file, samples_of
from tests.formats.test_results import OWN_FILES
from tests.formats.test_tests import LOG
from tests.support.coverage import cobertura, coveragepy, lcov
from tests.support.dashboard import CONFIG, SOURCE, junit, timings
from tests.support.history import History
from tests.support.pipelines import BENCH, branch, project
from tests.support.postgres import on_postgres

ROUNDS = int(os.environ.get("FUZZ_EXAMPLES", 3))
NUMBERS = [0, -1, 1, 5e-324, 1e-300, 1e300, 1.7e308, 2**31, 2**63 + 1, 10**30, 10**400]
VALUES = [*NUMBERS, float("nan"), None, True, "", "\0", "\ud800", "é" * 3000, [], {}, [[]]]
PIECES = [b"", b"\0", b"\xff", b"\r", b"\n", b"-", b"9" * 5000, b"1e999", b"nan", b"&#0;", b'"']

PICTURES = {"src/scan.py": "+++-"}
PAST_RUN = {"commit": {"id": "a" * 40}, "date": 1, "benches": OWN_FILES["github-action-benchmark"]}
PATCH = "diff --git a/a b/b\nrename from a\nrename to b\n--- a/a\n+++ b/b\n@@ -1,2 +1 @@\n-a\n b\n"
UPLOADS = {
    **{name: (results.read, json.dumps(file).encode()) for name, file in OWN_FILES.items()},
    **{f.__name__: (coverage.read, f(PICTURES).encode()) for f in (lcov, cobertura, coveragepy)},
    "JUnit": (tests.read, junit(["test_slow"], ["test_quick"])),
    "ParallelTestRunner": (tests.read, LOG),
}
READERS = UPLOADS | {
    "data.js": (action_history.read, json.dumps({"entries": {"a": [PAST_RUN]}}).encode()),
    "diff": (diff.read, PATCH.encode()),
    "lockstep.toml": (lambda data, _: config.load(data, []), CONFIG.encode()),
    "measurement": (lambda data, _: lockstep.read(data), lockstep.write(timings(a=2))),
}


def with_odd_value(node, chance):
    """Mostly a leaf, and mostly a number for a number, so that much of the damage gets through."""
    if not (isinstance(node, dict | list) and node and chance.randrange(12)):
        alike = isinstance(node, int | float) and chance.randrange(4)
        return chance.choice(NUMBERS if alike else VALUES)
    keys = list(node) if isinstance(node, dict) else range(len(node))
    [key] = chance.choices(keys, [len(str(node[each])) + 20 for each in keys])
    copy = node.copy()
    copy[key] = with_odd_value(node[key], chance)
    return copy


def damaged(data, chance):
    if data.startswith((b"{", b'[{"')) and chance.randrange(4):
        return json.dumps(with_odd_value(json.loads(data), chance)).encode()
    for _ in range(chance.randint(1, 3)):
        start, other = chance.randrange(len(data) + 1), chance.randrange(len(data) + 1)
        piece = chance.choice([chance.choice(PIECES), data[other : other + chance.randrange(80)]])
        data = data[:start] + piece + data[start + chance.choice([0, 1, 20]) :]
    return data


@pytest.mark.parametrize("kind", READERS)
def test_a_damaged_file_is_read_or_refused_with_a_message(kind):
    (read, whole), chance, refused = READERS[kind], random.Random(kind), 0
    assert read(whole, "file")
    for _ in range(100 * ROUNDS):
        data = damaged(whole, chance)
        with suppress(LockstepError):
            kind_of(data, "file")
        try:
            read(data, "file")
        except LockstepError as error:
            refused += bool(str(error))
    assert 0 < refused < 100 * ROUNDS


def each_leaf_as(node, value):
    if not isinstance(node, dict | list):
        yield value
        return
    for key in node if isinstance(node, dict) else range(min(1, len(node))):
        for changed in each_leaf_as(node[key], value):
            copy = node.copy()
            copy[key] = changed
            yield copy


@pytest.mark.parametrize("number", [*NUMBERS, float("nan")], ids=lambda each: str(each)[:24])
def test_any_number_in_any_field_of_a_measurement_is_refused_or_reported(number):
    whole = timings(a=2)
    [row] = whole.benchmarks = whole.benchmarks[-1:]
    row.bytes_moved, row.operations, row.edited, row.old_definition_value = 1000, 1000, True, 1e5
    whole.conditions = Conditions(1000, 1500, [], 1, 1e12)
    for document in each_leaf_as(asdict(whole), number):
        try:
            read = lockstep.from_document(document | {lockstep.VERSION_KEY: lockstep.VERSION})
        except LockstepError:
            continue
        assert lockstep.read(lockstep.write(read)) == read
        comparison = verdicts.compare(read)
        assert benchmarks.headline(comparison)
        benchmarks.moved_markdown(comparison, 9999)
        assert "a" in benchmarks.table_markdown(comparison, "head", "base", 9999)
        assert as_file(Table(comparison, samples_of(read)), "head", "base")


def faults(server, build, job):
    paths = [f"/api/builds/{build}/{part}" for part in ("report", "comment", "jobs")]
    paths += [f"/builds/{build}", f"/jobs/{job}", f"/jobs/{job}/comparison", f"/jobs/{job}/tests"]
    return [path for path in paths if server.request("GET", path).status_code >= 500]


@on_postgres
def test_whatever_an_upload_gets_past_its_reader_can_be_stored_and_shown(server, repo):
    server.env["LOCKSTEP_REQUESTS_PER_MINUTE"] = "0"
    history, chance = History(server, repo), random.Random(0)
    commits = [repo.commit({"src/scan.py": SOURCE}), repo.commit()]
    for kind, (read, whole) in UPLOADS.items():
        assert history.send(commits[0], whole, job=kind).status_code == 201
        for _ in range(ROUNDS // 2):
            while True:
                with suppress(LockstepError):
                    read(data := damaged(whole, chance), "file")
                    break
            sent = history.send(commits[1], data, job=kind)
            assert sent.status_code < 500, data
            if sent.is_success:
                assert faults(server, sent.json()["build"], sent.json()["job"]) == [], data
    history.settle()
    for path in ("/api/repos/acme/kernels/export", "/repos/acme/kernels/benchmarks"):
        assert server.request("GET", path).is_success


@on_postgres
def test_whatever_result_a_job_leaves_can_be_stored_and_shown(server, repo):
    """A fork's benchmarks can write any result file at all."""
    server.env["LOCKSTEP_REQUESTS_PER_MINUTE"] = "0"
    project(server, repo, BENCH)
    branch(repo)
    chance, runner, whole = random.Random(0), server.scripted(gpus=1, free_gpus=1), timings(a=2)
    whole.benchmarks[-1].bytes_moved = whole.benchmarks[-1].operations = 1000
    for _ in range(3 * ROUNDS):
        server.post("/api/repos/acme/kernels/builds", ref="change")
        lease, status = runner.take(), 422
        while status in (400, 422):
            measurement = with_odd_value(asdict(whole), chance)
            body = json.dumps({"ending": "passed", "measurement": measurement})
            status = lease.send("POST", "/result", content=body).status_code
        assert (status, faults(server, lease.build, lease.job)) == (204, []), body
