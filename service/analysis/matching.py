"""Which of two runs' results belong together, and the verdicts that need no statistics."""

from collections.abc import Mapping
from dataclasses import replace

from service.analysis.comparison import Row, Verdict
from service.analysis.results import Result

Match = tuple[Row, Result | None, Result | None]  # with the old result, and the new

NO_DIRECTION = "the file does not say which direction is better"


def match(
    previous: list[Result],
    current: list[Result],
    threshold: float,
    aliases: Mapping[str, str] | None = None,
) -> list[Match]:
    """Each row with its old and new result, in one unit. An alias maps an old name to a new one.

    A row that is inconclusive and gives no reason is left for the caller to judge.
    """
    names = {each.name for each in current}
    old = {each.name: each for each in previous}
    for name, new_name in (aliases or {}).items():
        if name in old and name not in names and new_name not in old:
            old[new_name] = replace(old.pop(name), name=new_name)
    rows = [_pair(old.get(new.name), new, threshold) for new in current]
    for name, gone in old.items():
        if name not in names:
            rows.append((Row(name, Verdict.REMOVED, gone.unit, previous=gone.value), gone, None))
    return rows


def undecided(row: Row) -> bool:
    return row.verdict is Verdict.INCONCLUSIVE and not row.reason


def changed(row: Row, directed: bool) -> Row:
    """The verdict on a row that has been shown to differ."""
    if not directed:
        return replace(row, verdict=Verdict.INCONCLUSIVE, reason=f"it changed, but {NO_DIRECTION}")
    better = ((row.current or 0) > (row.previous or 0)) == row.higher_is_better
    return replace(row, verdict=Verdict.IMPROVED if better else Verdict.REGRESSED)


def ratio(current: float | None, previous: float | None) -> float | None:
    """None where either is zero or missing, or where they are too far apart for a float."""
    if current and previous and 1e-100 < current / previous < 1e100:
        return current / previous
    return None


def _pair(old: Result | None, new: Result, threshold: float) -> Match:
    row = Row(
        new.name,
        Verdict.INCONCLUSIVE,
        new.unit,
        new.value,
        higher_is_better=bool(new.higher_is_better),
        threshold=new.threshold or threshold,
    )
    alike = old and old.converted(new.unit)
    if new.outcome != "measured":
        previous = alike.value if alike else None
        row = replace(row, verdict=Verdict(new.outcome), reason=new.reason, previous=previous)
    elif old is None or old.outcome != "measured":
        row = replace(row, verdict=Verdict.ADDED, reason=f"it was {old.outcome}" if old else "")
    elif alike is None:
        row = replace(row, reason=f"its unit was {old.unit or 'not given'}: not comparable")
    elif old.definition and new.definition and old.definition != new.definition:
        reason = "its definition changed: not comparable"
        row = replace(row, edited=True, old_definition_value=alike.value, reason=reason)
    else:
        row = replace(row, previous=alike.value, ratio=ratio(new.value, alike.value))
    return row, alike, new
