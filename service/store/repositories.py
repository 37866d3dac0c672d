"""The repositories that the operator added, and what the server alone decides about them."""

from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.errors import LockstepError
from service.store.columns import NEVER_REUSE_IDS, Id, Now, Packed, Table, owner


class NotFound(LockstepError):
    pass


class Repo(Table):
    __tablename__ = "repositories"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Id]
    name: Mapped[str]  # OWNER/REPO
    folded_name: Mapped[str] = mapped_column(unique=True)  # GitHub ignores letter case
    url: Mapped[str]
    on_github: Mapped[bool]  # if not, it has no events and its reports stay on this server
    private: Mapped[bool] = mapped_column(default=True)
    main_branch: Mapped[str] = mapped_column(default="main")
    poll: Mapped[bool] = mapped_column(default=False)
    # People whose commits from forks run with no approval, though still as untrusted.
    allowed_users: Mapped[list[str]] = mapped_column(Packed(list[str]), default=[])
    # Git URLs and private repositories that downstream jobs may name.
    allowed_sources: Mapped[list[str]] = mapped_column(Packed(list[str]), default=[])
    created_at: Mapped[Now]

    @property
    def main_ref(self) -> str:
        """In full, since git would prefer a tag of the same name."""
        return f"refs/heads/{self.main_branch}"


class Secret(Table):
    __tablename__ = "secrets"

    repository_id: Mapped[int] = owner("repositories", primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class Approval(Table):
    """Leave to run one commit from a fork."""

    __tablename__ = "approvals"

    repository_id: Mapped[int] = owner("repositories", primary_key=True)
    commit: Mapped[str] = mapped_column(primary_key=True)
    by: Mapped[str]
    created_at: Mapped[Now]


def find(session: Session, name: str) -> Repo | None:
    return session.scalar(select(Repo).where(Repo.folded_name == name.lower()))


def named(session: Session, name: str) -> Repo:
    if repo := find(session, name):
        return repo
    raise unknown(name)


def unknown(name: str) -> NotFound:
    return NotFound(f"no repository is named {name!r}; `lockstep repo add` adds one")


def secrets(session: Session, repository_id: int) -> dict[str, str]:
    found = select(Secret.name, Secret.value).where(Secret.repository_id == repository_id)
    return dict(session.execute(found.order_by(Secret.name)).all())
