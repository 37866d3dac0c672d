"""The table that ParallelTestRunner.jl prints, alone or anywhere in a job's log."""

import io
import re
from collections.abc import Iterator

from service.analysis.tests import Case, merge_attempt
from service.errors import LockstepError
from service.formats.tests import fields

MAX_LINE = 4096
MEGABYTE = 2**20
# Terminal codes, and the time stamps that Buildkite and GitHub Actions put before each line.
DECORATION = re.compile(
    r"\x1b\[[\d;?]*[A-Za-z]|\x1b_[^\a\x1b]*\a|^\ufeff|^\d{4}-\d\d-\d\dT[\d:.]+Z "
)
HEADER = re.compile(rb"\(Worker\)[^\n]{1,60}?[Tt]ime.{1,2}\(s\)")
ROW = re.compile(r"\((?:\d+|Worker)\) *[│|]")
BAR = re.compile("[│|]")
EVENT = re.compile(r"\b(started|failed|crashed) at \d")
ERROR_HEADING = re.compile(r"Error in testset \"?(.+?)\"?:$")
OUTPUT_HEADING = re.compile(r"Output generated during execution of '(.+)':$")
SOURCE = re.compile(r"(?:Test Failed|Error During Test) at (.+)\.jl:\d+")
UNFINISHED = "It started and never finished."


def recognises(data: bytes) -> bool:
    return HEADER.search(data) is not None


def read(data: bytes) -> list[Case]:
    cases: dict[str, Case] = {}
    started: dict[str, None] = {}
    titles: list[str] = []
    messages = _Messages(cases)
    for line in _lines(data):
        worker = ROW.search(line) if "│" in line or "|" in line else None
        if not worker:
            messages.take(line)
            continue
        name = line[: worker.start()].strip()[: fields.MAX_NAME]
        rest = line[worker.end() :]
        cells = [cell.strip() for cell in BAR.split(rest)]
        event = EVENT.search(rest)
        if "Worker" in worker[0]:
            titles = [title.lower() for title in cells[:-1]]
        elif not titles or not name:
            continue
        elif event and event[1] == "started":
            started[name] = None
        elif case := _case(name, event[1] if event else None, titles, cells):
            started.pop(name, None)
            cases[name] = merge_attempt(cases[name], case) if name in cases else case
        if len(cases) + len(started) > fields.MAX_TESTS:
            raise fields.too_many()
    for name in started:
        cases.setdefault(name, Case(name, "failed", UNFINISHED))
    if not cases:
        raise LockstepError("its table lists no test")
    messages.attach()
    return list(cases.values())


def _lines(data: bytes) -> Iterator[str]:
    # Universal newlines also part a redrawn status line from the row that replaces it.
    for line in io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace"):
        yield DECORATION.sub("", line[:MAX_LINE]).rstrip().replace("\0", "").replace("\xa0", " ")


def _case(name: str, event: str | None, titles: list[str], cells: list[str]) -> Case | None:
    seconds = fields.number(cells[0])
    if event:
        message = "Its worker crashed." if event == "crashed" else ""
        return Case(name, "failed", message, seconds=seconds)
    if seconds is None or len(cells) <= len(titles):
        return None  # other output, or a row cut short, which must not read as a pass
    # Where a title recurs, the GPU's columns come before the processor's.
    columns = list(zip(titles, cells, strict=False))
    cpu = dict(columns)
    gpu = {title: cell for title, cell in reversed(columns) if titles.count(title) > 1}
    return Case(
        name,
        "passed",
        seconds=seconds,
        gc_seconds=fields.number(cpu.get("gc (s)")),
        allocated_bytes=fields.size(cpu.get("alloc (mb)"), MEGABYTE),
        rss_bytes=fields.size(cpu.get("rss (mb)"), MEGABYTE),
        gpu_gc_seconds=fields.number(gpu.get("gc (s)")),
        gpu_allocated_bytes=fields.size(gpu.get("alloc (mb)"), MEGABYTE),
    )


class _Messages:
    """The errors and output that follow the table, each handed to its test."""

    def __init__(self, cases: dict[str, Case]) -> None:
        self.cases = cases
        self.errors: dict[str, str] = {}
        self.output: dict[str, str] = {}
        self.target = self.errors
        self.owner: str | None = None
        self.after_heading = False

    def take(self, line: str) -> None:
        after_heading, self.after_heading = self.after_heading, False
        if found := ERROR_HEADING.match(line):
            self.target, self.owner, self.after_heading = self.errors, found[1], True
        elif found := OUTPUT_HEADING.match(line):
            self.target, self.owner = self.output, found[1]
        elif (
            self.target is self.output and not line.startswith(("[", "┌", "│", "└"))
        ) or line.startswith(("ERROR: ", "Test Summary:")):
            self.owner = None
        elif self.owner:
            if after_heading and (found := SOURCE.match(line)):
                # The heading names the innermost test set; the file names the test.
                parts = found[1].replace("\\", "/").split("/")[-20:]
                tails = ("/".join(parts[n:]) for n in range(len(parts)))
                self.owner = next((tail for tail in tails if tail in self.cases), self.owner)
            if self.owner in self.cases:
                kept = self.target.get(self.owner, "")
                if len(kept) < fields.MAX_MESSAGE:
                    text = line[2:] if self.target is self.output else line
                    self.target[self.owner] = f"{kept}{text}\n"

    def attach(self) -> None:
        for name, text in (self.output | self.errors).items():
            case = self.cases[name]
            if case.outcome == "failed":
                case.message = fields.message(f"{case.message}\n{text}")
