"""The server under load, as a process on loopback: `python -m perf.server [--postgres]`.

Its floor is `GET /ready`, one query through the same stack, in the same run.
"""

import argparse
import asyncio
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection

import psutil

from perf.installation import installation
from service.builds import apart
from tests.support.history import result_file
from tests.support.pipelines import BENCH, branch, project
from tests.support.repos import Repo
from tests.support.service import measurement, until
from tests.support.standin.deliveries import Delivery

ROUNDS, RUNNERS, IDLE_SECONDS, BURST, SENDERS = 15, 200, 30, 1000, 16
FIRST_JOB_SECONDS = 5  # the server loads pandas while its first measurement runs


def latencies(service, repo, hub):
    """Seconds from a webhook to an idle runner's lease, and from its result to the comment."""
    runner, to_runner, to_comment = service.scripted(), [], []
    result = measurement(**{f"row{n}": 1.5 if n == 0 else 1 for n in range(88)})
    for round in range(ROUNDS):
        branch(repo, f"change-{round}")
        opened = hub.open_pull(f"change-{round}")
        with ThreadPoolExecutor() as pool:
            asking = pool.submit(runner.take)
            start = time.perf_counter()
            service.http.post(f"{service.url}/webhook", content=opened.body, headers=opened.headers)
            lease = asking.result()
        to_runner.append(time.perf_counter() - start)
        time.sleep(0 if round else FIRST_JOB_SECONDS)
        start = time.perf_counter()
        lease.finish(measurement=result)
        while "regressed" not in "".join(hub.comments(opened.number)):
            time.sleep(0.005)
        to_comment.append(time.perf_counter() - start)
    return to_runner, to_comment


async def idle_share(service):
    """The share of a core that waiting runners cost, over a whole round of their polls."""
    token, process = service.token("runner"), psutil.Process(service.server.pid)

    async def wait(number):
        reader, writer = await asyncio.open_connection("127.0.0.1", service.port)
        await asyncio.sleep(number / RUNNERS * IDLE_SECONDS)
        body = json.dumps({"name": f"idle-{number}", "wait": IDLE_SECONDS})
        head = f"Host: perf\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
        try:
            while True:
                writer.write(f"POST /api/runner/lease HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
                assert b" 204 " in await reader.readuntil(b"\r\n\r\n")
        finally:
            writer.close()

    runners = [asyncio.create_task(wait(number)) for number in range(RUNNERS)]
    await asyncio.sleep(IDLE_SECONDS)
    process.cpu_percent()
    await asyncio.sleep(IDLE_SECONDS)
    assert not any(runner.done() for runner in runners)
    return process.cpu_percent() / 100


def burst(service, requests):
    """The 99th percentile of their times. httpx would cost more than the server does."""

    def send(share):
        connection, times = HTTPConnection("127.0.0.1", service.port), []
        for request in share:
            start = time.perf_counter()
            connection.request(*request)
            response = connection.getresponse()
            assert response.status < 300 and response.read()
            times.append(time.perf_counter() - start)
        return times

    with ThreadPoolExecutor(SENDERS) as pool:
        shares = pool.map(send, [requests[n::SENDERS] for n in range(SENDERS)])
        return statistics.quantiles([each for share in shares for each in share], n=100)[-1]


def beside_a_backlog(service, opened):
    """Seconds for a quiet repository's pull request to reach a runner, and what still waits."""
    runner, start = service.scripted(), time.perf_counter()
    service.http.post(f"{service.url}/webhook", content=opened.body, headers=opened.headers)
    assert runner.take().head.repository == "acme/quiet"
    waited = time.perf_counter() - start
    deliveries = service.get("/api/deliveries", limit=BURST)["items"]
    return waited, sum(each["due_at"] is not None for each in deliveries)


def find_a_step(service):
    repo, api = Repo(service.folder / "stepping"), "/api/repos/acme/stepping"
    commits = [repo.commit() for _ in range(30)]
    service.add(repo, "acme/stepping")
    for number, commit in enumerate(commits):
        results = result_file({"row": (100 if number < 20 else 200) + number % 3 / 10})
        query = {"job": "bench", "commit": commit, "branch": "main"}
        sent = service.request("POST", f"{api}/uploads", params=query, files={"file": results})
        sent.raise_for_status()
    until(lambda: service.get(f"{api}/alerts")["items"], "the alert")


def helper_memory(service):
    with suppress(psutil.NoSuchProcess):
        children = psutil.Process(service.server.pid).children()
        return sum(each.memory_info().rss for each in children if apart.__name__ in each.cmdline())
    return 0


def measure(service, repo):
    hub = project(service, repo, BENCH)
    to_runner, to_comment = latencies(service, repo, hub)
    for what, times in {"webhook to runner": to_runner, "result to comment": to_comment}.items():
        print(f"{what}: median {statistics.median(times):.3f} s, worst {max(times):.3f} s")
    print(f"{RUNNERS} idle runners: {asyncio.run(idle_share(service)):.3f} of a core")
    quiet = Repo(service.folder / "quiet")
    quiet_hub = project(service, quiet, name="acme/quiet")
    branch(quiet)
    opened = quiet_hub.open_pull("change")
    push = hub.push("change-0")
    pushes = [Delivery(service.github, "push", push.payload) for _ in range(BURST)]
    floor = burst(service, [("GET", "/ready")] * BURST)
    taken = burst(service, [("POST", "/webhook", each.body, each.headers) for each in pushes])
    print(f"{BURST} webhooks: p99 {taken * 1e3:.0f} ms, {taken / floor:.1f} times the floor")
    waited, backlog = beside_a_backlog(service, opened)
    print(f"webhook to runner, beside another repository's {backlog} events: {waited:.3f} s")
    memory = psutil.Process(service.server.pid).memory_info
    print(f"memory: {memory().rss / 1e6:.0f} MB")
    with ThreadPoolExecutor() as pool:
        searching, helper = pool.submit(find_a_step, service), 0
        while not searching.done():
            helper = max(helper, helper_memory(service))
            time.sleep(0.02)
        searching.result()
    print(f"memory, once it has searched a history for steps: {memory().rss / 1e6:.0f} MB")
    print(f"the process that searched, at its largest: {helper / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    with installation(parser.parse_args().postgres) as service:
        measure(service, Repo(service.folder / "repo"))


if __name__ == "__main__":
    main()
