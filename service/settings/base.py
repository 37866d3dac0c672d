"""How every group of settings is read."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from service.errors import LockstepError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LOCKSTEP_", env_ignore_empty=True)

    @classmethod
    def load(cls, **given: Any) -> Self:
        """From the environment, under the `given` values that are not None."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            problems = [
                f"LOCKSTEP_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors()
            ]
            raise LockstepError("; ".join(problems)) from None


class LogSettings(Settings):
    log_format: Literal["json", "text"] | None = Field(
        default=None, description="`json` or `text`. Unset: text on a terminal, otherwise JSON."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="`debug`, `info`, `warning` or `error`."
    )

    @field_validator("log_format", "log_level", mode="before")
    @classmethod
    def _in_any_case(cls, word: str | None) -> str | None:
        return word and word.strip().lower()
