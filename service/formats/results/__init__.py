"""Benchmark result files, told apart by their content. One module reads each tool's."""

import json
import math
import statistics
from collections import Counter
from dataclasses import replace
from typing import Any

from service.analysis import units
from service.analysis.measurement import MAX_BENCHMARKS
from service.analysis.results import Result, Run
from service.errors import LockstepError
from service.formats import bounds
from service.formats.results import (
    asv,
    bencher,
    custom,
    google,
    hyperfine,
    julia,
    nvbench,
    own,
    pytest_benchmark,
)
from service.words import some

MAX_BYTES = 256 * 2**20
MAX_NAME = 2000
# Those with a marker of their own come before those known only by their shape.
READERS = (own, julia, pytest_benchmark, nvbench, google, asv, hyperfine, custom, bencher)
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def read(
    data: bytes, source: str, *, unit: str | None = None, higher_is_better: bool | None = None
) -> Run:
    """`source` names the file in errors. The settings apply where the file does not say."""
    return from_document(parse(data, source), source, unit=unit, higher_is_better=higher_is_better)


def parse(data: bytes, source: str) -> Any:
    if not data.strip():
        raise LockstepError(f"{source} is empty")
    try:
        bounds.check_size(data, MAX_BYTES)
        bounds.check_json(data)
        return json.loads(data)  # unlike the faster parsers, it takes the NaN that asv writes
    except LockstepError as error:
        raise LockstepError(f"{source}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise LockstepError(f"{source} is not valid JSON: {error}") from None


def recognises(document: Any) -> bool:
    return any(reader.recognises(document) for reader in READERS)


def from_document(
    document: Any, source: str, *, unit: str | None = None, higher_is_better: bool | None = None
) -> Run:
    reader = next((each for each in READERS if each.recognises(document)), None)
    if reader is None:
        if document in ([], {}):
            raise LockstepError(f"{source} holds no measurements")
        known = ", ".join(each.FORMAT for each in READERS)
        raise LockstepError(f"{source} is not a result file in a known format: {known}")
    try:
        run = replace(reader.read(document), format=reader.FORMAT)
        return settled(run, unit=unit, higher_is_better=higher_is_better)
    except LockstepError as error:
        raise LockstepError(f"{source}: {error}") from None
    except MALFORMED as error:
        problem = f"{source} is a malformed {reader.FORMAT} file: {fault(error)}"
        raise LockstepError(problem) from None


def fault(error: Exception) -> str:
    return f"the key {error} is missing" if isinstance(error, KeyError) else str(error)


def settled(run: Run, *, unit: str | None = None, higher_is_better: bool | None = None) -> Run:
    """Checked, with times in ns, unique names, and a note on whatever is left open."""
    if not run.results:
        raise LockstepError("it holds no measurements")
    if len(run.results) > MAX_BENCHMARKS:
        raise LockstepError(f"it has more than the limit of {MAX_BENCHMARKS:,} benchmarks")
    results = _unique([_settle(each, unit, higher_is_better) for each in run.results])
    measured = [each for each in results if each.outcome == "measured"]
    notes = list(run.notes)
    if unitless := [repr(each.name) for each in measured if not each.unit]:
        notes.append(
            f"The file gives no unit for {some(unitless)}. Pass --unit, or set `unit` in the job."
        )
    if undirected := [repr(each.name) for each in measured if each.higher_is_better is None]:
        notes.append(
            f"The file does not say which direction is better for {some(undirected)}. Pass "
            "--higher-is-better or --lower-is-better, or set `higher_is_better` in the job."
        )
    return replace(run, results=results, notes=notes)


def _settle(result: Result, unit: str | None, higher_is_better: bool | None) -> Result:
    name = result.name
    if not isinstance(name, str) or not name.strip():
        raise LockstepError(f"a benchmark's name must be text, not {name!r:.80}")
    if len(name) > MAX_NAME or "\0" in name or name.encode(errors="replace").decode() != name:
        raise LockstepError(f"the name {name!r:.80} is not text of at most {MAX_NAME} characters")
    if not isinstance(result.unit, str) or not result.unit.isprintable() or len(result.unit) > 100:
        raise LockstepError(f"{name!r}: {result.unit!r:.80} is not a unit")
    unit = result.unit.strip() or unit or ""
    to_ns = units.factor(unit, units.TIME)
    samples = _numbers(result.samples, name, unit, to_ns) if result.samples else []
    value = None
    if result.outcome == "measured" and result.value is None and samples:
        value = statistics.median(samples)
    elif result.outcome == "measured":
        [value] = _numbers([result.value], name, unit, to_ns)
    direction = result.higher_is_better
    if direction is None:
        direction = units.higher_is_better(unit)
    return Result(  # `replace` would take as long as all the rest
        name.strip(),
        value,
        units.TIME if to_ns else unit,
        higher_is_better if direction is None else direction,
        samples,
        result.outcome,
        str(result.reason)[:1000],
        result.definition,
        result.threshold,
        result.extras and _finite(result.extras),
    )


def _finite(figures: dict[str, Any]) -> dict[str, float]:
    return {k: v for k, v in figures.items() if isinstance(v, int | float) and math.isfinite(v)}


def _numbers(values: list[Any], name: str, unit: str, to_ns: float | None) -> list[float]:
    numbers = []
    for value in values:
        try:
            number = math.nan if isinstance(value, bool) else float(value) * (to_ns or 1)
        except MALFORMED:
            number = math.nan
        if not 0 <= number < math.inf:
            what = "time" if to_ns else "value"
            shown = f"{json.dumps(value):.80} {unit}".strip()
            raise LockstepError(
                f"{name!r}: a {what} must be a finite number and not negative, but is {shown}"
            )
        numbers.append(number)
    return numbers


def _unique(results: list[Result]) -> list[Result]:
    """Rows that share a name are told apart by unit, or else numbered in the file's order."""
    if len({each.name for each in results}) == len(results):
        return results
    units_of = Counter(name for name, _ in {(each.name, each.unit) for each in results})
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    unique = []
    for each in results:
        name = stem = f"{each.name} ({each.unit})" if units_of[each.name] > 1 else each.name
        while name in taken:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        taken.add(name)
        unique.append(replace(each, name=name))
    return unique
