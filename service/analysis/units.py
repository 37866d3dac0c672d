"""What a unit's name settles: its scale against others of its kind, and which way is better."""

import functools
import re

TIME = "ns"
_TIMES = {
    spelling: factor
    for factor, spellings in {
        1e-3: "ps picosecond",
        1: "ns nsec nanosecond",
        1e3: "us μs usec microsecond",
        1e6: "ms msec millisecond",
        1e9: "s sec second",
        60e9: "min minute",
        3600e9: "h hour",
    }.items()
    for spelling in spellings.split()
}
_SIZES = {"b": 1.0, "byte": 1.0} | {
    spelling: float(base**power)
    for power, (decimal, binary) in enumerate(
        [("kilo", "kibi"), ("mega", "mebi"), ("giga", "gibi"), ("tera", "tebi")], start=1
    )
    for base, spellings in [
        (1000, [f"{decimal}byte", f"{decimal[0]}b"]),
        (1024, [f"{binary}byte", f"{binary[0]}ib"]),
    ]
    for spelling in spellings
}
_FLOPS = {f"{prefix}flop": 1000.0**power for power, prefix in enumerate(["", *"kmgtp"])}
_HERTZ = {f"{prefix}hz": 1000.0**power for power, prefix in enumerate(["", *"kmg"])}
_RATES = {"ops": "op/s", "fps": "frame/s", "qps": "query/s", "rps": "req/s", "iops": "io/s"}
_RATES |= {f"{flop}s": f"{flop}/s" for flop in _FLOPS}


def _term(text: str) -> tuple[str, float]:
    """One word's kind, and its size in that kind's smallest unit."""
    word = text.casefold()  # which also turns the micro sign into the Greek letter
    for kind, table in [(TIME, _TIMES), ("byte", _SIZES), ("flop", _FLOPS), ("hz", _HERTZ)]:
        for spelling in (word, word.removesuffix("s")):
            if spelling in table and not (kind == "byte" and re.fullmatch("[KMGT]i?b", text)):
                return kind, table[spelling]
    return (text if word in _SIZES else word.removesuffix("s")), 1.0  # Mb is bits, MB bytes


@functools.lru_cache(maxsize=1024)
def _parse(unit: str) -> tuple[str, float]:
    spelled = unit.split("(")[0].strip() or unit  # "nanoseconds (ns)"
    spelled = _RATES.get(spelled.casefold(), spelled)
    above, *below = [part.strip() for part in re.split(r"/|\sper\s", spelled, maxsplit=1)]
    kind, size = _term(above)
    if not below:
        return kind, size
    per, per_size = _term(below[0])
    if kind == TIME and per in ("op", "iter", "iteration", "call", "run"):
        return kind, size
    return f"{kind}/{per}", size / per_size


def factor(unit: str, to: str) -> float | None:
    """What turns a value in `unit` into one in `to`. None if they measure different things."""
    if unit == to:
        return 1.0
    (kind, size), (wanted, wanted_size) = _parse(unit), _parse(to)
    return size / wanted_size if kind == wanted else None


@functools.lru_cache(maxsize=1024)
def higher_is_better(unit: str) -> bool | None:
    """None where the unit does not tell: megabytes may be used or free."""
    above, _, below = _parse(unit)[0].partition("/")
    if above == TIME or (above in ("byte", "alloc") and below == "op"):
        return False
    return True if below == TIME or above == "hz" else None
