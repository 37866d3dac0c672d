"""The JSON that `coverage json` and `pytest --cov-report=json` write."""

import re
from collections import Counter, defaultdict
from typing import Any

import orjson

from service.analysis.coverage.lines import Branches, Reading
from service.errors import LockstepError
from service.formats import bounds

START = re.compile(
    rb'\s*+\{.*?"(?:(?:executed|missing)_lines"\s*:\s*[\[\d]'
    rb'|(?:branch_coverage|show_contexts)"\s*:\s*[tf])',
    re.S,
)


def read(data: bytes) -> Reading:
    bounds.check_json(data)
    try:
        files = orjson.loads(data)["files"].items()
    except orjson.JSONDecodeError as error:
        raise LockstepError(f"it is cut short, or is not JSON: {error}") from None
    except (KeyError, AttributeError):
        raise LockstepError('it has no "files"') from None
    reading = Reading()
    for name, file in files:
        try:
            hit, missed = _statements_run(file), file["missing_lines"]
            branches = _branches(file)
            if min([0, *hit, *missed, *branches]) < 0:
                raise ValueError
            reading.add(name, hit, missed, branches)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise LockstepError(f"the entry for {name!r} is not as coverage.py writes it") from None
    return reading


def _statements_run(file: dict[str, Any]) -> list[int]:
    """Some versions list excluded lines and docstrings as executed, and leave them out of counts.

    A docstring is the first line that its class or module runs.
    """
    run = set(file["executed_lines"]).difference(file.get("excluded_lines", ()))
    for region in [*file.get("classes", {}).values(), file]:
        if len(run) == file["summary"]["covered_lines"]:
            break
        lines = sorted(run.intersection(region["executed_lines"]))
        run.difference_update(lines[: max(len(lines) - region["summary"]["covered_lines"], 0)])
    return list(run)


def _branches(file: dict[str, Any]) -> dict[int, Branches]:
    taken = Counter(line for line, _ in file.get("executed_branches", ()))
    missed = defaultdict(set)
    for line, destination in file.get("missing_branches", ()):
        missed[line].add("exit" if destination < 0 else str(destination))  # as its XML names them
    return {
        line: Branches(taken[line] + len(missed[line]), taken[line], frozenset(missed[line]))
        for line in taken.keys() | missed.keys()
    }
