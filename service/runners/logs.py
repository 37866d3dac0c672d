"""A job's log, sent while it is written: masked, and bounded in size."""

import logging
import threading
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Self

from service.errors import LockstepError
from service.protocol.runner import MAX_LOG_BYTES
from service.runners.masking import Masker

CHUNK_BYTES = 2**20
FLUSH_SECONDS = 0.25
NOTICE_BYTES = 200

logger = logging.getLogger(__name__)


class Log:
    """Writing never waits for the server. Of too long a log, the start and the end are kept."""

    def __init__(
        self,
        send: Callable[[int, bytes], None],
        secrets: Iterable[str],
        start: int = 0,
        limit: int = MAX_LOG_BYTES,
    ) -> None:
        self._send, self._masker, self._start = send, Masker(secrets), start
        self._end_size = limit // 16
        self._room = limit - start - self._end_size - NOTICE_BYTES
        self._unsent, self._end, self._overflow = bytearray(), bytearray(), 0
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._sender = threading.Thread(target=self._stream, daemon=True)

    def __enter__(self) -> Self:
        self._sender.start()
        return self

    def write(self, data: bytes, last: bool = False) -> None:
        with self._lock:
            data = self._masker.feed(data, last)
            fits, rest = data[: self._room], data[self._room :]
            self._room -= len(fits)
            self._unsent += fits
            if rest and not self._overflow:
                self._unsent += b"\n--- The log is at its limit. Its end follows the job's.\n"
            self._overflow += len(rest)
            self._end += rest
            del self._end[: -self._end_size]

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        self.write(b"", last=True)
        with self._lock:
            if left_out := self._overflow - len(self._end):
                self._unsent += f"--- {left_out:,} bytes are left out\n".encode()
            self._unsent += self._end
        self._closed.set()
        self._sender.join()

    def _stream(self) -> None:
        offset, closed = self._start, False
        try:
            while not closed:
                closed = self._closed.wait(FLUSH_SECONDS)
                while chunk := self._take():
                    self._send(offset, chunk)
                    offset += len(chunk)
        except LockstepError as error:
            logger.warning("The rest of a log was not sent: %s", error)

    def _take(self) -> bytes:
        with self._lock:
            chunk = bytes(self._unsent[:CHUNK_BYTES])
            del self._unsent[:CHUNK_BYTES]
        return chunk
