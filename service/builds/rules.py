"""What planning decided about a job, kept with it so that later steps need no git."""

from typing import Any

from service.github.events import Companion
from service.pipeline.plan import PlannedJob
from service.protocol.job import JobSpec
from service.store.builds import Job


class Rules(PlannedJob):
    base_spec: JobSpec | None = None  # the same job as the base defines it
    companion: Companion | None = None  # tested in place of the downstream job's own ref
    coverage_gates: bool = False  # the base sets a target, so a drop is held against the change
    accepted_by: str | None = None  # of this run alone

    @classmethod
    def of(cls, job: Job) -> "Rules":
        return cls(spec=job.spec, **job.rules)

    def changed(self, **values: object) -> dict[str, Any]:
        return self.model_copy(update=values).stored()

    def stored(self) -> dict[str, Any]:
        return self.model_dump(exclude={"spec", "skip"}, exclude_defaults=True)
