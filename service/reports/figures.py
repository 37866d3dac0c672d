"""A benchmark row's numbers in words, the same in every kind of report."""

from service.analysis.comparison import Row
from service.analysis.measurement import Profile

TIME_UNITS = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns"))
PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""))


def quantity(value: float | None, unit: str = "ns") -> str:
    if value is None:
        return ""
    if unit != "ns":
        return f"{_digits(value)} {unit}".rstrip()
    scale, name = _scale(value, TIME_UNITS)
    return f"{_digits(value / scale)} {name}"


def amount(value: float, unit: str) -> str:
    scale, prefix = _scale(value, PREFIXES)
    return f"{_digits(value / scale, 3)} {prefix}{unit}"


def ratio(row: Row) -> str:
    return "" if row.ratio is None else f"{row.ratio:.3f}"


def interval(row: Row) -> str:
    return "" if row.low is None or row.high is None else f"{row.low:.3f} to {row.high:.3f}"


def verdict(row: Row) -> str:
    return f"{row.verdict}, edited" if row.edited else row.verdict


def throughput(row: Row, copy_rate: float | None) -> str:
    if not row.current or row.unit != "ns":
        return ""
    calls_a_second = 1e9 / row.current
    parts = []
    if row.bytes_moved:
        rate = row.bytes_moved * calls_a_second
        share = f" ({rate / copy_rate:.0%} of copy)" if copy_rate else ""
        parts.append(amount(rate, "B/s") + share)
    if row.operations:
        parts.append(amount(row.operations * calls_a_second, "op/s"))
    return ", ".join(parts)


def remarks(row: Row) -> str:
    """Why it did not run, where its time went, and what its old definition took."""
    parts = [row.reason] if row.reason else []
    if row.base_profile and row.head_profile:
        parts += _where(row, row.base_profile, row.head_profile)
    if row.old_definition_value is not None:
        parts.append(f"its old definition took {quantity(row.old_definition_value, row.unit)}")
    return "; ".join(parts)


def _where(row: Row, base: Profile, head: Profile) -> list[str]:
    parts = []
    if row.current and row.previous and None not in (base.kernel_time, head.kernel_time):
        in_kernels = (head.kernel_time or 0) - (base.kernel_time or 0)
        on_host = row.current - row.previous - in_kernels
        shares = [(in_kernels, "kernel time"), (on_host, "host overhead")]
        largest = max(abs(change) for change, _ in shares)
        parts += [
            f"{place} {'+' if change > 0 else '-'}{quantity(abs(change))}"
            for change, place in sorted(shares, key=lambda share: -abs(share[0]))
            if abs(change) > largest / 4  # a smaller share is within the profile's own error
        ]
    if None not in (base.launches, head.launches) and base.launches != head.launches:
        parts.append(f"kernel launches {base.launches} → {head.launches}")
    before, after = base.peak_bytes, head.peak_bytes
    if before is not None and after is not None and before != after:
        parts.append(f"peak memory {amount(before, 'B')} → {amount(after, 'B')}")
    return parts


def _scale(value: float, scales: tuple[tuple[float, str], ...]) -> tuple[float, str]:
    return next((each for each in scales if abs(value) >= each[0]), scales[-1])


def _digits(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"
