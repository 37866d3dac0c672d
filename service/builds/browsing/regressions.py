"""Alerts as the pages list them: the commit, and the benchmarks that it moved most."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, case, func, select
from sqlalchemy.orm import Session

from service.store import alerts, mainline
from service.store.alerts import Alert, Bisection, Step
from service.store.history import Series, StoredRun, Track

LASTING = Step.worse.is_(True) & ~Step.recovered
ROWS_IN_BRIEF, MOST_ROWS = 3, 200


class Moved(NamedTuple):
    step: Step
    series: Series
    track: Track


@dataclass(frozen=True)
class Listed:
    alert: Alert
    subject: str
    when: float
    count: int
    lasting: int  # losses that no later commit has won back
    moved: list[Moved]  # the lasting first, then by size

    @property
    def state(self) -> str:
        if self.alert.dismissed_by:
            return "dismissed"
        if self.lasting:
            return "open"
        first = self.moved[0].step
        return "recovered" if first.worse else "changed" if first.worse is None else "improved"

    @property
    def widest(self) -> Moved:
        """The step whose commit is least certain."""
        return max(self.moved, key=lambda each: each.step.unmeasured)


def still_open(repository_id: int) -> ColumnElement[bool]:
    ours = select(Alert.id).where(Alert.repository_id == repository_id, alerts.is_open())
    return Alert.id.in_(ours)


def count_open(session: Session, repository_id: int) -> int:
    ours = select(func.count()).where(Alert.repository_id == repository_id, alerts.is_open())
    return session.scalars(ours).one()


def listed(
    session: Session, *where: ColumnElement[bool], most: int, brief: bool = True, skip: int = 0
) -> list[Listed]:
    """The newest commit's first. In brief, an alert with lasting losses shows only those."""
    grouped = (
        select(
            Alert,
            func.max(StoredRun.committed_at),
            func.count(),
            func.sum(case((LASTING, 1), else_=0)),
        )
        .join(Step, Step.alert_id == Alert.id)
        .join(StoredRun, StoredRun.id == Step.run_id)
        .where(StoredRun.position.is_not(None), *where)
        .group_by(Alert.id)
        .order_by(func.max(StoredRun.position).desc(), func.max(StoredRun.id).desc())
    )
    found = []
    for alert, when, count, lasting in session.execute(grouped.limit(most).offset(skip)).all():
        commit = mainline.find(session, alert.repository_id, alert.commit)
        largest = _largest(alert)
        if brief and lasting:
            largest, count = largest.where(LASTING), lasting
        largest = largest.limit(ROWS_IN_BRIEF if brief else MOST_ROWS)
        moved = [Moved(*row) for row in session.execute(largest)]
        found.append(Listed(alert, commit.subject if commit else "", when, count, lasting, moved))
    return found


def bisections(session: Session, repository_id: int, most: int) -> list[Bisection]:
    ours = select(Bisection).filter_by(repository_id=repository_id)
    return list(session.scalars(ours.order_by(Bisection.id.desc()).limit(most)))


def _largest(alert: Alert) -> Select[Step, Series, Track]:
    total = func.nullif(func.abs(Step.after) + func.abs(Step.before), 0)
    size = func.coalesce(func.abs(Step.after - Step.before) / total, 1)
    gravity = case((LASTING, 0), (Step.worse.is_(True), 1), else_=2)
    return alerts.steps(Step.alert_id == alert.id).order_by(None).order_by(gravity, size.desc())
