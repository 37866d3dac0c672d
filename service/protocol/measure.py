"""What to measure. `lockstep bench` and a runner both describe it so."""

import os
from pathlib import Path
from typing import Literal

from service.protocol.job import JobSpec, Message

COMMITS_FAULT, MACHINES_FAULT = 2, os.EX_TEMPFAIL  # exit statuses of the measuring program


class Side(Message):
    """One commit, checked out and set up. Both sides' paths have the same length."""

    root: Path
    python: Path
    env: dict[str, str]  # every variable that its processes get
    installed: bool = False  # a set-up command made `python`'s environment for this side

    def given(self, variables: dict[str, str]) -> "Side":
        return self.model_copy(update={"env": self.env | variables})


class MeasureRequest(Message):
    spec: JobSpec
    backend: Literal["cuda", "cpu"]
    head: Side
    base: Side | None = None  # None times the head alone
    keyword: str = ""  # only benchmarks whose name holds it
    gpu: str | None = None  # the UUID of the card that the sides' variables select
    working_tree: Path | None = None  # the user's own checkout, which neither side may import

    def selects(self, name: str) -> bool:
        return self.keyword.casefold() in name.casefold()
