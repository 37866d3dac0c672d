"""What every table is made of. Each type behaves alike on Postgres and SQLite."""

import functools
import re
import time
import zlib
from typing import Annotated, Any

from pydantic import TypeAdapter
from sqlalchemy import BigInteger, Dialect, Double, ForeignKey, LargeBinary, MetaData, Text
from sqlalchemy.orm import DeclarativeBase, MappedColumn, mapped_column
from sqlalchemy.types import TypeDecorator

MAX_ID = 2**31 - 1
UNSTORABLE = re.compile("[\0\ud800-\udfff]")

Id = Annotated[int, mapped_column(primary_key=True)]
Big = Annotated[int, mapped_column(BigInteger)]
Now = Annotated[float, mapped_column(default=time.time)]  # all times are seconds since 1970
# SQLite would otherwise give a deleted row's id, which links and tasks still name, to a new row.
NEVER_REUSE_IDS = {"sqlite_autoincrement": True}


class AnyText(TypeDecorator[str]):
    """Text from outside may hold what Postgres refuses: NUL, or half a surrogate pair."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and UNSTORABLE.sub("\ufffd", value)


class Packed(TypeDecorator[Any]):
    """A value of any type that pydantic knows, as compressed JSON. Replace it; never mutate it."""

    impl = LargeBinary
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    def process_bind_param(self, value: Any, dialect: Dialect) -> bytes | None:
        return None if value is None else zlib.compress(_adapter(self.shape).dump_json(value))

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Any:
        return None if value is None else _adapter(self.shape).validate_json(zlib.decompress(value))


@functools.cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


class Table(DeclarativeBase):
    type_annotation_map = {str: AnyText, float: Double}
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        }
    )


def owner(table: str, **options: Any) -> MappedColumn[Any]:
    """The id of the row that this one belongs to, and is deleted with."""
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)
