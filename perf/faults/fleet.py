"""Servers, runners and Postgres, and the ways in which each is struck down and brought back."""

import os
import signal
import time
from collections import Counter

from sqlalchemy import select

from perf.faults.balancer import Balancer
from service.store.builds import Attempt

SERVERS = 2


class Fleet:
    """Each server and runner has a disk of its own, as on separate hosts."""

    def __init__(self, service, runners, lease_seconds):
        self.service, self.lease_seconds = service, lease_seconds
        self.balancer, self.token = Balancer(self._ports), service.token("runner")
        self.servers, self.runners = {}, {}
        self.struck = Counter()
        for number in range(SERVERS):
            self._start_server(f"server-{number}")
        for number in range(runners):
            self._start_runner(f"runner-{number}")

    def close(self):
        for process in [*self.runners.values(), *self.servers.values()]:
            self._kill(process, with_children=True)
        self.balancer.close()

    def working(self):
        """The runners that have a job."""
        with self.service.database.read() as session:
            leased = select(Attempt.runner).where(Attempt.expires_at.is_not(None))
            return sorted(set(session.scalars(leased)))

    def kill_server(self, chance):
        self._kill_servers([chance.choice(sorted(self.servers))], chance)

    def kill_every_server(self, chance):
        self._kill_servers(sorted(self.servers), chance)

    def kill_runner(self, chance):
        names = self.working() or sorted(self.runners)
        name = names[int(chance.random() * len(names))]
        self._kill(self.runners[name], with_children=chance.random() < 0.5)
        self.struck["runners killed"] += 1
        self._start_runner(name)

    def restart_postgres(self, chance):
        self._restart_postgres(crash=False, seconds=chance.random())

    def crash_postgres(self, chance):
        """For longer than a lease, so that every runner's and every task's runs out."""
        self._restart_postgres(crash=True, seconds=self.lease_seconds + chance.random())

    def _restart_postgres(self, crash, seconds):
        self.service.postgres.stop(crash)
        time.sleep(seconds)
        self.service.postgres.start()
        self.struck["Postgres restarts"] += 1

    def _kill_servers(self, names, chance):
        for name in names:
            self._kill(self.servers.pop(name), with_children=chance.random() < 0.5)
            self.struck["servers killed"] += 1
        for name in names:
            self._start_server(name)

    def _kill(self, process, with_children):
        """Alone, as for want of memory, or along with its git, as when a container dies."""
        if process.poll() is None:
            (os.killpg if with_children else os.kill)(process.pid, signal.SIGKILL)
            process.wait()

    def _start_server(self, name):
        own = {"LOCKSTEP_DATA_DIR": str(self.service.folder / name)}
        server = self.servers[name] = self.service.start_server(env=own, process_group=0)
        self.service.http.get(f"{server.url}/health")  # by now it has asked for its first tasks

    def _ports(self):
        running = [server for server in self.servers.copy().values() if server.poll() is None]
        return [int(server.url.rpartition(":")[2]) for server in running]

    def _start_runner(self, name):
        own = {
            "LOCKSTEP_RUNNER_TOKEN": self.token,
            "LOCKSTEP_CACHE_DIR": str(self.service.folder / name),
        }
        options = "--url", self.balancer.url, "--name", name, "--sandbox", "none", "--gpus", 0
        self.runners[name] = self.service.spawn("runner", *options, env=own, process_group=0)
