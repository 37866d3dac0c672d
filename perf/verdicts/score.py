"""The table, from each machine's folder of runs: python -m perf.verdicts.score DIR..."""

import itertools
import json
import math
import statistics
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from perf.verdicts.peers import PEERS
from service.analysis.verdicts import compare
from service.formats import lockstep
from service.reports import figures


@dataclass
class Run:
    rows: dict
    seconds: float


def runs(folder, pattern):
    return [
        Run({row.name: row for row in compare(lockstep.read(file.read_bytes())).rows}, took(file))
        for file in sorted(folder.glob(f"{pattern}.json"))
    ]


def took(file):
    record = file.with_suffix(".seconds")
    return float(record.read_text()) if record.exists() else math.nan


def every_row(some_runs):
    return [row for run in some_runs for row in run.rows.values()]


def verdicts(rows):
    counts = Counter(str(row.verdict) for row in rows)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())


def errors(logs):
    median, p90 = np.quantile(np.abs(logs), [0.5, 0.9])
    return f"median {median:.2%}, p90 {p90:.2%}"


def seconds(values):
    return f"{statistics.median(values):.1f} s ({min(values):.1f} to {max(values):.1f})"


def holding(rows, truth):
    held = sum(row.low <= truth(row) <= row.high for row in rows)
    return f"{held} of {len(rows)} ({held / len(rows):.1%})"


def harmless(folders):
    if not (found := [run for folder in folders for run in runs(folder, "harmless-*")]):
        return
    rows = every_row(found)
    timed = [row for row in rows if row.ratio]
    logs = np.log([row.ratio for row in timed])
    yield f"Verdicts in {len(found)} harmless comparisons", verdicts(rows)
    yield "Error of the ratio", errors(logs)
    yield "95% intervals that hold 1", holding(timed, lambda _: 1)
    yield "One comparison", seconds([run.seconds for run in found])
    for peer in PEERS:
        pattern = f"peer-{peer.replace(' ', '-')}-*.json"
        machines = [files for each in folders if len(files := sorted(each.glob(pattern))) > 1]
        if machines:
            best, by_machine = zip(*map(best_statistic, machines), strict=True)
            theirs = np.concatenate(by_machine)
            times = [2 * took(file) for files in machines for file in files]
            yield (
                f"{peer}, by its best statistic ({', '.join(best)})",
                f"{errors(theirs)} in {len(theirs)} pairs: {p90(theirs) / p90(logs):.1f} times "
                f"Lockstep's p90, at {seconds(times)} for two sides",
            )


def best_statistic(files):
    """Of one machine's runs. Pairs across machines would be unfair to a peer."""
    results = [json.loads(file.read_text()) for file in files]
    by_statistic = {key: pair_errors([each[key] for each in results]) for key in results[0]}
    return min(by_statistic.items(), key=lambda each: p90(each[1]))


def p90(logs):
    return np.quantile(np.abs(logs), 0.9) if len(logs) else math.inf


def pair_errors(results):
    logs = np.log(pd.DataFrame(results).to_numpy(float))
    pairs = np.concatenate([a - b for a, b in itertools.combinations(logs, 2)])
    return pairs[np.isfinite(pairs)]


def planted(folder):
    if not (long := runs(folder, "long")):
        return
    plan = json.loads((folder / "plan.json").read_text())
    truth = {name: row.ratio for name, row in long[0].rows.items() if row.ratio}
    for title, found in (("", runs(folder, "planted-*")), ("In bursts: ", runs(folder, "bursts"))):
        if not (rows := every_row(found)):
            continue
        for size in sorted({each["size"] for each in plan.values()}):
            aimed = [row for row in rows if plan.get(row.name, {}).get("size") == size]
            low, middle, high = np.quantile(
                [truth[row.name] - 1 for row in aimed if row.name in truth], [0, 0.5, 1]
            )
            really = f"really {middle:.1%}, from {low:.1%} to {high:.1%}"
            yield f"{title}Slowed by {size:.0%} ({really})", verdicts(aimed)
        for least in (0.025, 0.045):
            sized = [row for row in rows if least <= truth.get(row.name, 1) - 1 < least + 0.01]
            yield f"{title}Really slowed by {least:.1%} to {least + 0.01:.1%}", verdicts(sized)
        yield f"{title}Left alone", verdicts(row for row in rows if row.name not in plan)
        slowed = [row for row in rows if row.name in truth and row.ratio]
        yield (
            f"{title}Intervals that hold the long run's ratio, which has an error of its own",
            holding(slowed, lambda row: truth[row.name]),
        )
        yield f"{title}One comparison with slowdowns", seconds([run.seconds for run in found])


def others(folder):
    for run in runs(folder, "small-card"):
        yield "With 8 GB free", f"{verdicts(run.rows.values())}, in {run.seconds:.1f} s"
        for row in (row for name, row in run.rows.items() if name.startswith("latency/")):
            timed = f"{figures.quantity(row.current)}, {row.verdict} ({figures.interval(row)})"
            yield f"`{row.name}`, in that run", timed
    if (file := folder / "harness.json").exists():
        costs = json.loads(file.read_text()).items()
        yield (
            "Harness cost a call",
            ", ".join(f"{ns:.0f} ns for a {call} call" for call, ns in costs),
        )


def table(*folders):
    lines = [*harmless(folders)]
    for folder in folders:
        lines += [*planted(folder), *others(folder)]
    return "\n".join(["| Measure | Measured |", "|---|---|", *(f"| {a} | {b} |" for a, b in lines)])


if __name__ == "__main__":
    print(table(*map(Path, sys.argv[1:])))
