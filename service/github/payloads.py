"""The fields that Lockstep reads from GitHub's JSON, under GitHub's names."""

from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, ValidationError

from service.git.repository import COMMIT
from service.github.events import PullRequest

REPOSITORY_NAME = r"[A-Za-z0-9_-]+/\.{0,2}[A-Za-z0-9_-][A-Za-z0-9_.-]*"

Sha = Annotated[str, Field(pattern=COMMIT.pattern)]
Name = Annotated[str, Field(pattern=r"^[^\x00-\x20\x7f]+$")]  # of a ref or an account
Number = Annotated[int, Field(gt=0, lt=2**31)]
Id = Annotated[int, Field(gt=0, lt=2**63)]
Prose = Annotated[str, AfterValidator(lambda text: text.replace("\0", ""))]  # Postgres has no NUL


def explain(error: ValidationError) -> str:
    first = error.errors(include_url=False, include_input=False)[0]
    field = ".".join(map(str, first["loc"]))
    return f"{field}: {first['msg']}" if field else first["msg"]


class User(BaseModel):
    login: Name
    type: str = "User"


class Named(BaseModel):
    full_name: Annotated[str, Field(pattern=f"^{REPOSITORY_NAME}$")]


class Repository(Named):
    private: bool
    default_branch: str
    clone_url: str
    html_url: str


class Side(BaseModel):
    ref: Name
    sha: Sha
    repo: Named | None


class Pull(BaseModel):
    number: Number
    title: Prose
    user: User | None
    state: Literal["open", "closed"]
    draft: bool = False
    head: Side
    base: Side
    merged_at: AwareDatetime | None = None
    merge_commit_sha: str | None = None  # a trial merge while the pull request is open
    updated_at: AwareDatetime

    def read(self) -> PullRequest:
        return PullRequest(
            number=self.number,
            title=self.title,
            author=self.user.login if self.user else None,
            head_sha=self.head.sha,
            head_branch=self.head.ref,
            head_repository=self.head.repo.full_name if self.head.repo else None,
            base_branch=self.base.ref,
            # The repository's own `fork` flag would also mark a fork's internal pull requests.
            fork=self.head.repo is None or self.head.repo != self.base.repo,
            draft=self.draft,
            open=self.state == "open",
            merged_as=self.merge_commit_sha if self.merged_at else None,
            updated_at=self.updated_at,
        )


class Comment(BaseModel):
    id: Id
    body: Prose | None = None
    user: User | None
    html_url: str
    created_at: AwareDatetime
    updated_at: AwareDatetime


class Issue(BaseModel):
    number: Number
    title: str
    body: str | None = None
    user: User | None
    pull_request: dict[str, object] | None = None
