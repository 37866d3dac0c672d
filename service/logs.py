"""A server's or runner's log: a line for each event, as JSON or as text, on standard error."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from service.settings.base import LogSettings

log = logging.getLogger("service")  # the parent of every module's logger
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def configure(settings: LogSettings) -> None:
    as_text = settings.log_format == "text" if settings.log_format else sys.stderr.isatty()
    handler = logging.StreamHandler()
    handler.setFormatter(TextLines() if as_text else JsonLines())
    # Libraries stay at warnings: below that, httpx logs its URLs, and one of them is a secret.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(settings.log_level.upper())


def event(
    message: str, level: int = logging.INFO, error: BaseException | None = None, **fields: object
) -> None:
    log.log(level, message, exc_info=error, extra={"fields": fields})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return _json(fields)


class TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        start = [fields.pop("time"), fields.pop("level"), _json(fields.pop("message"))[1:-1]]
        line = " ".join([*start, *(f"{name}={_json(value)}" for name, value in fields.items())])
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "message": record.getMessage(),
        "request_id": request_id.get(),
        **getattr(record, "fields", {}),
    }
    return {name: value for name, value in fields.items() if value is not None}


def _json(value: object) -> str:
    """Line ends are escaped, so that no text from outside can pass for an event of its own."""
    return json.dumps(value, separators=(",", ":"))
