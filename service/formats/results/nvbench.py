"""NVBench's --json, in format 1 and the layout before it. The value is the cold GPU time."""

from typing import Any

from service.analysis.environment import Environment
from service.analysis.results import Result, Run

FORMAT = "NVBench"
# The first that a state has is its time. Older files have titles in place of tags.
TIMES = (
    "nv/cold/time/gpu/median",
    "nv/cold/time/gpu/mean",
    "Average GPU Time (Cold)",
    "nv/batch/time/gpu/mean",
    "Average GPU Time (Batch)",
    "nv/cpu_only/time/cpu/median",
    "nv/cpu_only/time/cpu/mean",
)


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"benchmarks", "devices"} <= document.keys()


def read(document: Any) -> Run:
    results = []
    for benchmark in document["benchmarks"] or []:
        states = benchmark["states"] or []
        named = states.items() if isinstance(states, dict) else ((s["name"], s) for s in states)
        results += [_result(f"{benchmark['name']}/{name}", state) for name, state in named]
    models = dict.fromkeys(device["name"] for device in document["devices"] or [])
    return Run(results, Environment(backend="cuda" if models else "", device=", ".join(models)))


def _result(name: str, state: Any) -> Result:
    if state.get("is_skipped"):
        reason = str(state.get("skip_reason", ""))
        # NVBench reports a benchmark that threw as skipped, with this prefix.
        threw = reason.startswith("Unexpected error")
        return Result(name, outcome="broken" if threw else "skipped", reason=reason)
    summaries = state["summaries"] or {}
    if isinstance(summaries, list):
        summaries = {
            summary["tag"]: {entry["name"]: entry for entry in summary.get("data") or []}
            for summary in summaries
        }
    for tag in TIMES:
        if tag in summaries:
            return Result(name, summaries[tag]["value"]["value"], "s")
    return Result(name, outcome="broken", reason="NVBench recorded no time for it")
