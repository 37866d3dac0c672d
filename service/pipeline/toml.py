"""The bytes of lockstep.toml as TOML, at a bounded cost. It is quick to import."""

import re
import tomllib
from decimal import Decimal
from typing import Any

from service.errors import LockstepError

MAX_BYTES = 256 * 1024
MAX_KEY_PARTS = 32  # tomllib's time and memory grow with the square of this
KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
LONG_KEY = re.compile(rf"(?:^|[\[{{,])(?:{KEY_PART}){{{MAX_KEY_PARTS}}}", re.MULTILINE)


def parse(data: bytes, name: str) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise LockstepError(f"{name} is over {MAX_BYTES // 1024} KiB; move scripts into files")
    try:
        text = data.decode("utf-8-sig")
        if LONG_KEY.search(text):
            raise LockstepError(f"{name} has a key of more than {MAX_KEY_PARTS} parts")
        return tomllib.loads(text, parse_float=Decimal)
    except UnicodeDecodeError:
        raise LockstepError(f"{name} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise LockstepError(f"{name} nests its values too deeply") from None
    except ArithmeticError:
        raise LockstepError(f"{name} has a number that is too large; put it in quotes") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = ": " + text.split("\n")[int(place[1]) - 1].partition("\r")[0][:200] if place else ""
        raise LockstepError(f"{name} is not valid TOML: {error}{line}") from None
