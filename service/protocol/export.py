"""What can be exported, by the command and by the REST API."""

from typing import Literal

ExportTable = Literal["history", "steps", "jobs", "verdicts", "samples", "tests", "coverage"]
ExportFormat = Literal["csv", "json"]
