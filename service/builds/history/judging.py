"""Comparisons that come from history: of an uploaded run, and of any two commits of main."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy import ColumnElement
from sqlalchemy.orm import Session

from service.analysis import matching, single_run, units
from service.analysis.comparison import Comparison, Verdict
from service.analysis.environment import Environment
from service.analysis.expectation import LOOKBACK
from service.analysis.report import JobReport, Report
from service.analysis.results import Result, Run
from service.analysis.series import Points, checksum
from service.analysis.unpaired import known_differences, not_comparable
from service.builds import planning
from service.builds.context import Context
from service.store import history, mainline, points
from service.store.builds import Build, Job, Role
from service.store.history import Series, StoredRun
from service.store.uploads import Upload
from service.words import short


@dataclass(frozen=True)
class Past:
    """A track's last runs up to some commit."""

    series: Sequence[Series]
    table: Points
    environments: Mapping[int, Environment]

    @classmethod
    def read(
        cls, session: Session, track_id: int, series: Sequence[Series], *where: ColumnElement[bool]
    ) -> "Past":
        table = points.read(session, track_id, series, *where, last=LOOKBACK)
        return cls(series, table, points.environments(session, table.environments.tolist()))

    @property
    def environment(self) -> Environment:
        return self.environments[int(self.table.environments[-1])]


def add_section(
    context: Context, session: Session, build: Build, jobs: list[Job], report: Report
) -> Report:
    """Gives each uploaded run its verdicts. They follow the history as late runs join it."""
    sent = {job.label: job for job in jobs if job.role == Role.HEAD and job.uploaded}
    shown = [
        _with_verdicts(context, session, build, sent[each.label], each)
        if each.label in sent
        else each
        for each in report.jobs
    ]
    return replace(report, jobs=shown)


def of_upload(
    context: Context, session: Session, job: Job, use_git: bool = True
) -> tuple[Comparison, str | None] | None:
    """Its verdicts, and the commit of the run that they are against. None if it held no results."""
    upload = session.get(Upload, job.id)
    if upload is None or (run := upload.run) is None:
        return None
    past = _past(session, job, run.environment.device, upload.anchor)
    if past is None:
        rows = [row for row, _, _ in matching.match([], run.results, job.spec.threshold)]
        notes = [*run.notes, "The main branch has no results of this job yet, up to the base."]
        return Comparison(rows, run.environment, notes=notes), None
    aliases = {}
    if use_git and {each.name for each in run.results} - {each.name for each in past.series}:
        mirror = context.mirror_with(context.repo(job.repository_id), job.commit)
        aliases = (
            config.file.aliases if (config := planning.valid_config(mirror, job.commit)) else {}
        )
    results = [
        replace(each, definition=str(checksum(each.definition) or "")) for each in run.results
    ]
    comparison = against(past, replace(run, results=results), job.spec.threshold, aliases)
    return comparison, past.table.commits[-1]


def _with_verdicts(
    context: Context, session: Session, build: Build, job: Job, shown: JobReport
) -> JobReport:
    if (judged := of_upload(context, session, job)) is None:
        return shown
    comparison, newest = judged
    if newest is None or newest == build.base:
        return replace(shown, comparison=comparison)
    note = f"The base has no results. {short(newest)} stands in, so a slowdown fails no check."
    only_slower = shown.state == "passed" and Verdict.BROKEN not in comparison.counts
    soft = shown.soft or (only_slower and not (shown.tests and shown.tests.failed))
    noted = replace(comparison, notes=[note, *comparison.notes])
    return replace(shown, comparison=noted, base=newest, soft=soft)


def _past(session: Session, job: Job, device: str, anchor: str | None) -> Past | None:
    """On the same device if there is one; another's is shown, though it gives no verdict."""
    place = mainline.find(session, job.repository_id, anchor) if anchor else None
    until = StoredRun.position <= (place.position if place else -1), StoredRun.commit != job.commit
    own = history.find_track(session, job.repository_id, job.label, device)
    for track in filter(None, [own, *points.tracks(session, job.repository_id, job.label)[::-1]]):
        past = Past.read(session, track.id, points.series_of(session, track.id), *until)
        if len(past.table):
            return past
    return None


def results_in(series: Sequence[Series], table: Points, row: int) -> list[Result]:
    cells = table.cells[row]
    return [
        Result(
            each.name,
            value,
            each.unit,
            each.higher_is_better,
            definition=str(definition or ""),
            threshold=each.threshold,
        )
        for each, value, definition in zip(
            series, cells["value"].tolist(), cells["definition"].tolist(), strict=True
        )
        if value == value
    ]


def against(past: Past, run: Run, threshold: float, aliases: Mapping[str, str]) -> Comparison:
    """`run`'s definitions must be checksums, as the stored ones are."""
    previous = results_in(past.series, past.table, -1)
    matched = matching.match(previous, run.results, threshold, aliases)
    differing = known_differences(past.environment, run.environment)
    if note := not_comparable(differing):
        rows = [row for row, _, _ in matched]
        return Comparison(rows, run.environment, differing, notes=[note, *run.notes])

    alike = [
        id
        for id, each in past.environments.items()
        if not not_comparable(known_differences(each, run.environment))
    ]
    cells = past.table.cells[np.isin(past.table.environments, alike)]
    # Only the stretch since a benchmark's last edit says anything about it.
    current = (cells["definition"] == cells["definition"][-1]) | (cells["definition"] == 0)
    values = np.where(current, cells["value"], np.nan)
    present = ~np.isnan(values[-1])
    columns = {each.name: i for i, each in enumerate(past.series) if present[i]}
    columns = {aliases.get(name, name): i for name, i in columns.items()} | columns
    table = np.full((len(values), len(matched)), np.nan)
    for index, (row, _, _) in enumerate(matched):
        if matching.undecided(row):
            column = columns[row.name]
            table[:, index] = values[:, column] * (
                units.factor(past.series[column].unit, row.unit) or 1
            )
    return Comparison(single_run.judge(matched, table), run.environment, differing, notes=run.notes)
