"""Lockstep's own result file: a Measurement as JSON, with its format's version."""

import codecs
from dataclasses import asdict

import orjson
from pydantic import TypeAdapter, ValidationError

from service.analysis.measurement import Measurement
from service.errors import LockstepError
from service.formats import bounds

VERSION_KEY = "lockstep_format"
VERSION = 1


def write(measurement: Measurement) -> bytes:
    return orjson.dumps({VERSION_KEY: VERSION, **asdict(measurement)})


def read(data: bytes) -> Measurement:
    bounds.check_json(data)
    try:
        return from_document(orjson.loads(data.removeprefix(codecs.BOM_UTF8)))
    except orjson.JSONDecodeError as error:
        raise LockstepError(f"not a whole Lockstep result file: {error}") from None


def from_document(document: object) -> Measurement:
    if not isinstance(document, dict) or VERSION_KEY not in document:
        raise LockstepError(f"not a Lockstep result file: it has no {VERSION_KEY!r}")
    if document[VERSION_KEY] != VERSION:
        raise LockstepError(
            f"the result file has format {document[VERSION_KEY]!r}, and this Lockstep reads "
            f"format {VERSION}: upgrade Lockstep"
        )
    try:
        return TypeAdapter(Measurement).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = [str(step) for step in first["loc"]]
        match first["loc"]:
            case ("benchmarks", int(index), _, *_):
                place[1] = repr(document["benchmarks"][index].get("name", index))
        raise LockstepError(f"{'.'.join(place)}: {first['msg']}") from None
