"""The jobs that a commit gets, and the order in which they may start."""

import graphlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from service.analysis.report import FAILED, UNFINISHED, SkipCause, State
from service.pipeline.config import Config
from service.pipeline.errors import ConfigError
from service.pipeline.triggers import Skip, Trigger, skips
from service.pipeline.values import suggestion
from service.protocol.job import BUILTIN, JobSpec, Message

__all__ = ["PlannedJob", "Readiness", "Trigger", "plan", "readiness"]

# A job that is held back is still owed to its pull request. One that a filter leaves out is not.
HELD_BACK: tuple[SkipCause, ...] = ("marker", "draft")


class PlannedJob(Message):
    spec: JobSpec
    needs: list[str] = []  # names of jobs whose every cell must pass, fail softly or be skipped
    after: list[str] = []  # names of jobs that only have to end
    soft_fail: bool | list[int] = False  # always, or for these exit statuses
    skip: Skip | None = None
    required: bool = False  # by a pull request's base, so skipping it does not pass
    restored: bool = False  # the change drops this job, and its base requires it
    note: str = ""  # what the base overruled

    def is_soft(self, state: str, exit_status: int | None = None) -> bool:
        """Whether the job ended in a failure that does not fail the build."""
        if state == "setup_failed" and self.spec.downstream:
            return True
        if isinstance(self.soft_fail, list):
            return state == "failed" and exit_status in self.soft_fail
        return self.soft_fail and state in (*FAILED, "infrastructure")


def plan(config: Config, trigger: Trigger, base_config: Config | None = None) -> list[PlannedJob]:
    """Every cell, skipped ones included. `base_config` binds only a change yet to be merged."""
    jobs = _planned(config, trigger)
    if base_config and trigger.event in ("pull_request", "merge_queue", "manual"):
        jobs = _held_to_base(jobs, base_config, trigger)
    for name in trigger.requested:
        if not any(job.spec.answers_to(name) for job in jobs):
            raise ConfigError(f"no job is named {name!r}; {suggestion(name, config.file.jobs)}")
    return jobs


def _planned(config: Config, trigger: Trigger) -> list[PlannedJob]:
    return [
        PlannedJob(
            spec=cell.spec,
            needs=config.file.jobs[cell.spec.name].needs,
            after=config.file.jobs[cell.spec.name].after,
            soft_fail=cell.settings.soft_fail,
            skip=skip,
        )
        for cell, skip in zip(config.cells, skips(config, trigger), strict=True)
    ]


def _held_to_base(jobs: list[PlannedJob], base: Config, trigger: Trigger) -> list[PlannedJob]:
    if base.implicit and not base.file.setup and base.cells[0].spec.benchmarks == [BUILTIN]:
        return jobs  # nobody chose that job, and it does not measure the project
    held = list(jobs)
    positions: dict[str, list[int]] = {}
    for position, job in enumerate(jobs):
        positions.setdefault(job.spec.name, []).append(position)
    for rule in _planned(base, trigger):
        same_name = positions.get(rule.spec.name, [])
        # A cell lives on in those that a new axis splits it into.
        heirs = [n for n in same_name if rule.spec.cell.items() <= jobs[n].spec.cell.items()]
        owed = not rule.skip or (trigger.event == "pull_request" and rule.skip.cause in HELD_BACK)
        rule = rule.model_copy(update={"required": owed and rule.soft_fail is not True})
        for n in heirs:
            held[n] = _no_looser(held[n], rule, base.coverage.gates)
        if not heirs and rule.required:
            # All cells of a job wait alike. The base's own links could close a circle.
            links = jobs[same_name[0]] if same_name else PlannedJob(spec=rule.spec)
            note = "this change removes the job, so it runs as the base defines it"
            update = {"needs": links.needs, "after": links.after, "restored": True, "note": note}
            held.append(rule.model_copy(update=update))
    return held


def _no_looser(job: PlannedJob, rule: PlannedJob, coverage_gates: bool) -> PlannedJob:
    spec, skip, overruled = job.spec, job.skip, []
    if rule.spec.kind != "command":
        if spec.kind == "command":
            spec = rule.spec.model_copy(update={"cell": spec.cell})
            overruled.append("measurement")
        if spec.threshold > rule.spec.threshold:
            spec = spec.model_copy(update={"threshold": rule.spec.threshold})
            overruled.append(f"threshold of {rule.spec.threshold * 100:g}%")
        if rule.spec.backend == "cuda" and spec.backend != "cuda":
            tags = list(dict.fromkeys(tag for tag in [*spec.tags, "cuda"] if tag != "cpu"))
            on_gpu = {"backend": "cuda", "tags": tags, "gpus": spec.gpus or rule.spec.gpus}
            spec = spec.model_copy(update=on_gpu)
            overruled.append("GPU")
        direction = rule.spec.higher_is_better
        if spec.kind == rule.spec.kind == "results" and direction != spec.higher_is_better:
            spec = spec.model_copy(update={"higher_is_better": direction})
            overruled.append("higher_is_better")
        dropped = [path for path in rule.spec.benchmarks if path not in spec.benchmarks]
        if dropped and spec.kind == "benchmarks":
            spec = spec.model_copy(update={"base_benchmarks": dropped})
            overruled.append("list of benchmarks")
    if spec.downstream and not rule.spec.downstream:  # it would make a failed set-up soft
        spec = rule.spec.model_copy(update={"cell": spec.cell})
        overruled.append("command")
    if coverage_gates and rule.spec.coverage and not spec.coverage:
        spec = spec.model_copy(update={"coverage": rule.spec.coverage})
        overruled.append("coverage report")
    soft_fail = _allowed_by_both(job.soft_fail, rule.soft_fail)
    if soft_fail != job.soft_fail:
        overruled.append("soft_fail")
    if rule.required and _reluctance(skip) > _reluctance(rule.skip):
        skip = rule.skip
        overruled.append("rule for when it runs")
    kept = {"spec": spec, "soft_fail": soft_fail, "skip": skip, "required": rule.required}
    note = f"until this change is merged, it keeps the base's {' and '.join(overruled)}"
    return job.model_copy(update={**kept, "note": note if overruled else job.note})


def _reluctance(skip: Skip | None) -> int:
    """It runs now; when the draft is ready; when someone asks; or not for this commit."""
    return {None: 0, "draft": 1, "marker": 2}.get(skip.cause if skip else None, 3)


def _allowed_by_both(head: bool | list[int], base: bool | list[int]) -> bool | list[int]:
    if base is True or not head:
        return head
    if head is True or not base:
        return base
    return [status for status in head if status in base]


@dataclass(frozen=True)
class Readiness:
    """What becomes of the waiting jobs, by label."""

    ready: list[str]
    blocked: dict[str, str]  # why each will never run
    waiting: dict[str, str]  # what each still waits for


def readiness(
    jobs: Iterable[PlannedJob], states: Mapping[str, State], soft: Collection[str] = ()
) -> Readiness:
    """`states` and `soft`, the jobs that failed softly, are by label.

    Jobs hand each other no files, so a link only sets an order. A skipped job therefore holds
    nothing up itself, but passes on what it would have waited for.
    """
    cells: dict[str, list[PlannedJob]] = {}
    for job in jobs:
        cells.setdefault(job.spec.name, []).append(job)
    links = {name: each[0].needs + each[0].after for name, each in cells.items()}
    result = Readiness([], {}, {})
    failed: dict[str, str] = {}  # by name: the job at fault, which may lie further up
    unfinished: dict[str, str] = {}
    for name in graphlib.TopologicalSorter(links).static_order():
        for job in cells.get(name, ()):
            label, state = job.spec.label, states[job.spec.label]
            culprit = next((failed[need] for need in job.needs if need in failed), None)
            awaited = next((unfinished[link] for link in links[name] if link in unfinished), None)
            if state == "waiting" and culprit:
                result.blocked[label] = f"{culprit} did not pass"
                state = "blocked"
            elif state == "waiting" and awaited:
                result.waiting[label] = f"waits for {awaited}"
            elif state == "waiting":
                result.ready.append(label)

            if state in UNFINISHED:
                unfinished[name] = name
            elif state == "skipped":
                if culprit:
                    failed.setdefault(name, culprit)
                elif awaited:
                    unfinished.setdefault(name, awaited)
            elif state != "passed" and label not in soft:
                failed.setdefault(name, culprit or label)
    return result
