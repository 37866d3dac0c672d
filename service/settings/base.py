"""How every group of settings is read."""

from typing import Any, Self

from pydantic import ValidationError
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
