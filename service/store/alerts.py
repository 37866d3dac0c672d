"""Steps in series, the alerts that group them, and the bisections that place them."""

from sqlalchemy import ColumnElement, ForeignKey, Select, UniqueConstraint, exists, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.analysis.bisection import Finding, Probe
from service.protocol.job import JobSpec
from service.store.columns import NEVER_REUSE_IDS, Big, Id, Now, Packed, Table, owner
from service.store.history import Series, StoredRun, Track


class Alert(Table):
    """The code's steps at one commit, or the drift since one release."""

    __tablename__ = "alerts"
    __table_args__ = (UniqueConstraint("repository_id", "key"), NEVER_REUSE_IDS)

    id: Mapped[Id]
    repository_id: Mapped[int] = owner("repositories")
    key: Mapped[str]
    commit: Mapped[str]
    release: Mapped[str] = mapped_column(default="")  # for drift, its tag
    pull_request: Mapped[Big | None]  # the one that was merged, once it has been told
    webhook_sent: Mapped[bool] = mapped_column(default=False)
    dismissed_by: Mapped[str | None]
    created_at: Mapped[Now]


class Bisection(Table):
    __tablename__ = "bisections"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Id]
    repository_id: Mapped[int] = owner("repositories", index=True)
    spec: Mapped[JobSpec] = mapped_column(Packed(JobSpec))
    commits: Mapped[list[str]] = mapped_column(Packed(list[str]))  # from the good to the bad
    trusted: Mapped[bool]
    actor: Mapped[str]  # empty if the server began it
    # By benchmark. With none, the first pair shows which regressed most, and that is followed.
    probes: Mapped[dict[str, list[Probe]]] = mapped_column(Packed(dict[str, list[Probe]]))
    builds: Mapped[int] = mapped_column(default=0)  # one a pair
    build_id: Mapped[int | None]  # of the pair that is being measured
    findings: Mapped[dict[str, Finding] | None] = mapped_column(Packed(dict[str, Finding]))
    created_at: Mapped[Now]


class Step(Table):
    __tablename__ = "steps"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Id]
    series_id: Mapped[int] = owner("series", index=True)
    run_id: Mapped[int] = owner("runs", index=True)  # the first at the new level
    cause: Mapped[str]  # analysis.steps.Cause
    paired: Mapped[bool]
    # It happened after `since`, and by `commit`. A bisection brings the two together.
    since: Mapped[str]
    commit: Mapped[str]
    unmeasured: Mapped[int]  # commits between the two
    before: Mapped[float | None]
    after: Mapped[float]
    worse: Mapped[bool | None]  # None where the series has no direction
    recovered: Mapped[bool] = mapped_column(default=False)
    detail: Mapped[str] = mapped_column(default="")  # what moved in the environment, or the release
    alert_id: Mapped[int | None] = mapped_column(
        ForeignKey("alerts.id", ondelete="SET NULL"), index=True
    )
    bisection_id: Mapped[int | None]

    @property
    def ratio(self) -> float | None:
        return self.after / self.before if self.after and self.before else None


def is_open() -> ColumnElement[bool]:
    """For a query of alerts: a loss that nobody has dismissed and no commit has won back."""
    lasting = exists().where(
        Step.alert_id == Alert.id,
        Step.worse.is_(True),
        ~Step.recovered,
        StoredRun.id == Step.run_id,
        StoredRun.position.is_not(None),
    )
    return Alert.dismissed_by.is_(None) & lasting


def steps(*where: ColumnElement[bool]) -> Select[Step, Series, Track]:
    """Those on the main branch's line, oldest first."""
    return (
        select(Step, Series, Track)
        .join(Series, Series.id == Step.series_id)
        .join(Track, Track.id == Series.track_id)
        .join(StoredRun, StoredRun.id == Step.run_id)
        .where(StoredRun.position.is_not(None), *where)
        .order_by(StoredRun.position, StoredRun.id, Step.id)
    )


def steps_of(session: Session, series: Series) -> list[Step]:
    """Under its former names too."""
    named = (Series.slot == series.slot) | (Series.renamed_to == series.slot)
    return list(session.scalars(steps(Series.track_id == series.track_id, named)))
