"""Drives builds through two servers and many runners on a private Postgres, while it breaks them.

The seed fixes the changes, the faults and their order; the machine decides where each one lands.
Exits 1 if a build is lost or stuck, a result is stored twice, or a comment is doubled or stale.
"""

import argparse
import shutil
import signal
import sys
import time
from dataclasses import fields
from pathlib import Path

from perf.faults import checks
from perf.faults.drive import Plan, drive
from perf.installation import installation

SHOWN = 10


def main():
    parser = argparse.ArgumentParser(prog="python -m perf.faults", description=__doc__)
    for field in fields(Plan):
        flag = f"--{field.name.replace('_', '-')}"
        parser.add_argument(flag, type=field.type, default=field.default, help="%(default)s")
    parser.add_argument("--logs", type=Path, help="a folder for a copy of each process's log")
    arguments = vars(parser.parse_args())
    logs, plan, start = arguments.pop("logs"), Plan(**arguments), time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # leave no process behind
    with installation(on_postgres=True) as service:
        changes, counts = drive(service, plan)
        problems = checks.problems(service, changes)
        if logs:
            logs.mkdir(parents=True, exist_ok=True)
            for process in service.processes:
                shutil.copy(process.log, logs)
    print(f"{len(changes)} of {plan.builds} changes in {time.monotonic() - start:.0f} s")
    for heading, counted in counts.items():
        print(f"{heading}: {'; '.join(f'{n} {what}' for what, n in counted.most_common())}")
    for check in checks.CHECKS:
        found = problems.get(check.__name__, [])
        print(f"{check.__name__.replace('_', ' ')}: {len(found)}", *found[:SHOWN], sep="\n  ")
    return bool(problems) or len(changes) < plan.builds


if __name__ == "__main__":
    sys.exit(main())
