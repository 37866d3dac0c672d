"""What the models and parameters of several routes are made of."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field

from service.store.columns import MAX_ID

Name = Annotated[str, Field(min_length=1, max_length=500)]  # in a body: a ref or a job
Text = Annotated[str, Query(max_length=2000)]
OptionalText = Annotated[str | None, Query(max_length=2000)]
Number = Annotated[int, Query(ge=1, le=MAX_ID)]
OptionalNumber = Annotated[int | None, Query(ge=1, le=MAX_ID)]


class View(BaseModel):
    """A row as the API shows it."""

    model_config = ConfigDict(from_attributes=True)
