"""What another CI says of the files that it sends."""

from typing import Annotated

from pydantic import Field

from service.analysis.measurement import DEFAULT_THRESHOLD
from service.protocol.job import Message

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]


class UploadRequest(Message, extra="forbid"):
    job: Name = Field(description="Names the job, with its matrix cell if it has one")
    commit: str = Field(
        pattern="^[0-9a-f]{40}([0-9a-f]{24})?$", description="The whole SHA that was run"
    )
    branch: Name | None = None
    pull_request: int | None = Field(None, ge=1, lt=2**31)
    target: Name | None = Field(None, description="The branch to compare with. Default: main")
    failed: bool = Field(False, description="The job's command failed, whatever its files say")
    device: Name | None = Field(None, description="The GPU's model, which has its own history")
    driver: Name | None = None
    unit: Name | None = Field(None, description="For rows whose file gives none")
    higher_is_better: bool | None = Field(None, description="For rows whose unit does not tell")
    threshold: float = Field(DEFAULT_THRESHOLD, gt=0, description="As a share: 0.02 is 2%")
