"""What `lockstep bench --save` writes. The head's side is the file's value."""

from typing import Any

from service.analysis.results import Run, side_of

FORMAT = "Lockstep"


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "lockstep_format" in document


def read(document: Any) -> Run:
    from service.formats import lockstep  # other tools' files do not pay for pydantic

    return side_of(lockstep.from_document(document))
