"""docs/limits.md against the code, and floods against a cap on memory and time."""

import gzip
import pkgutil
import re
import resource
import subprocess

import pytest

from service.git.repository import Repository
from service.pipeline import config
from service.settings.server import ServerSettings
from tests.references import DOCS
from tests.support.programs import LOCKSTEP

# For each row of the page, the source of each figure in its second column.
ROWS = {
    "URL and headers": "api.serving:MAX_HEADER_BYTES",
    "Webhook": "github.webhook:MAX_BODY",
    "JSON request, or form": "api.bodies:MAX_MESSAGE",
    "Upload": "formats.results:MAX_BYTES api.uploads:MOST_FILES",
    "A job's result": "api.runners:MAX_RESULT_BYTES",
    "Git request, packed or unpacked": "api.git:MAX_REQUEST_BYTES",
    "Pause within a body": "api.bodies:STALL_SECONDS",
    "Large bodies in memory": "api.bodies:LARGE_AT_ONCE api.bodies:SMALL_BYTES",
    "Each token, or address without one": "requests_per_minute",
    "Log": "protocol.runner:MAX_LOG_BYTES",
    "One file": "protocol.runner:MAX_FILE_BYTES",
    "Files of one kind": "runners.uploads:MAX_FILES",
    "All files": "builds.attempts:MAX_FILES builds.attempts:MAX_TOTAL_BYTES",
    "Nested submodules": "git.checkout:MAX_SUBMODULE_DEPTH",
    "A secret": "cli.commands.secret:MAX_BYTES",
    "Result file": "formats.results:MAX_BYTES formats.results:MAX_BENCHMARKS",
    "A benchmark's name in a result file": "formats.results:MAX_NAME",
    "A job's own benchmarks": "runners.survey:MAX_BENCHMARKS runners.survey:MAX_NAME",
    "A job's test reports": "formats.tests:MAX_BYTES formats.tests.fields:MAX_TESTS",
    "A test's name and message": "formats.tests.fields:MAX_NAME formats.tests.fields:MAX_MESSAGE",
    "Coverage report": "formats.coverage:MAX_BYTES analysis.coverage.lines:MAX_FILES"
    " analysis.coverage.lines:MAX_SOURCE_LINES",
    "A covered file": "analysis.coverage.lines:MAX_LINE analysis.coverage.lines:MAX_PATH",
    "Cobertura's sources times its files": "formats.cobertura:MAX_SPELLINGS",
    "Reading one on the server": "builds.apart:MAX_BYTES builds.apart:MAX_CPU_SECONDS",
    "Diff": "formats.diff:MAX_BYTES",
    "Source file, for markers and functions": "git.sources:MAX_SOURCE_BYTES",
    "XML": "formats.bounds:MAX_XML_DEPTH formats.bounds:MAX_XML_TAG_BYTES"
    " formats.bounds:MAX_XML_NAMES",
    "JSON": "formats.bounds:MAX_JSON_CONTAINERS formats.bounds:MAX_JSON_VALUES",
    "The file": "pipeline.toml:MAX_BYTES",
    "A dotted key": "pipeline.toml:MAX_KEY_PARTS",
    "One matrix, before exclusions": "pipeline.matrix:MAX_CELLS",
    "Jobs, counting each cell": "pipeline.config:MAX_JOBS",
    "A cell's full name": "pipeline.matrix:MAX_LABEL",
    "`timeout`": "pipeline.values:LONGEST",
    "`paths`": "pipeline.schema:MAX_PATTERNS pipeline.schema:MAX_WILDCARDS",
    "Coverage's `exclude` and `markers`": "analysis.coverage.policy:MAX_EXCLUSIONS",
}
UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "hours": 3600}


def in_the_code(source):
    setting = ServerSettings.model_fields.get(source)
    return setting.default if setting else pkgutil.resolve_name(f"service.{source}")


def test_the_page_states_what_the_code_enforces():
    rows = re.findall(r"^\| (.+?) \| (\d.*?) \|", (DOCS / "limits.md").read_text(), re.MULTILINE)
    figures = re.compile(rf"(\d[\d,]*) ?({'|'.join(filter(None, UNITS))})?")
    stated = {
        what: [int(number.replace(",", "")) * UNITS[unit] for number, unit in figures.findall(text)]
        for what, text in rows
    }
    assert stated == {what: list(map(in_the_code, where.split())) for what, where in ROWS.items()}


def flood(start, piece, end=b"", times=3_000_000):
    if b"%" in piece:
        return start + b"".join(piece % number for number in range(times)) + end
    return start + piece * times + end


LAUGHS = b"".join(b'<!ENTITY e%d "%b">' % (n + 1, b"&e%d;" % n * 10) for n in range(12))
OWN = b'{"lockstep_format": 1, "head": {}, "benchmarks": ['
FLOODS = {
    "gzip": (lambda: gzip.compress(bytes(2**20)) * 10_000, "compressed"),
    "JSON objects": (lambda: flood(b"[", b"{},", b"{}]", 20_000_000), "objects and lists"),
    "JSON values": (lambda: flood(b'{"a": [', b"0.5,", b"0]}", 21_000_000), "values"),
    "JSON depth": (lambda: flood(b"", b"[", times=1_000_000), "not valid JSON"),
    "bad rows": (lambda: flood(OWN, b"{},", b"{}]}", 1_500_000), "name: Field required"),
    "bad samples": (
        lambda: flood(OWN + b'{"name": "a", "generations": [{"base": [', b'"",', b"1]}]}]}"),
        "Field required",
    ),
    "coverage.py objects": (lambda: flood(b'{"branch_coverage": true, "a": [', b"[],"), "lists"),
    "LCOV files": (lambda: flood(b"", b"SF:%d\nend_of_record\n", times=999_999), "200,000 files"),
    "LCOV lines": (lambda: b"SF:a\nDA:999999999999,1\nend_of_record\n", "the limit is"),
    "LCOV indents": (lambda: flood(b"SF:a", b"\n "), "cut short"),
    "JUnit colours": (lambda: flood(b"<testsuite>", b"\x1b"), "cut short"),
    **{
        f"{root.decode()} {name}": (lambda make=make, root=root: make(root), said)
        for root in (b"testsuite", b"coverage")
        for name, make, said in [
            ("entities", lambda r: b"<!DOCTYPE %b [%b]><%b>&e12;" % (r, LAUGHS, r), "entities"),
            ("depth", lambda r: flood(b"<%b>" % r, b"<a>"), "100"),
            ("names", lambda r: flood(b"<%b>" % r, b"<a%d/>", times=999_999), "kinds of tag"),
            ("tag", lambda r: flood(b'<%b a="' % r, b"a", b'"/>', 20 * 2**20), "one XML tag"),
        ]
    },
}


def refusal(command, folder):
    """Caps, not timings: each is many times what a refusal needs."""

    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (250 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)

    done = subprocess.run(
        ["env", "OPENBLAS_NUM_THREADS=1", *command],
        cwd=folder,
        preexec_fn=capped,
        capture_output=True,
        text=True,
    )
    assert done.returncode in (1, 2) and "Traceback" not in done.stderr, done.stderr[-2000:]
    return done.stdout + done.stderr


@pytest.mark.parametrize("kind", FLOODS)
def test_a_flood_is_refused_under_the_caps(kind, tmp_path):
    make, said = FLOODS[kind]
    (tmp_path / "file").write_bytes(make())
    assert said in refusal([*LOCKSTEP, "inspect", "file"], tmp_path)
    (tmp_path / "file").unlink()


@pytest.mark.parametrize(
    "command",
    ["inspect F", "coverage F", "compare F F", "import a/b F", "upload a/b F --job a", "check F"],
)
def test_a_huge_file_is_refused_unread(command, repo):
    repo.commit()
    with (repo.path / "F").open("wb") as file:
        file.truncate(2**34)  # sparse
    assert "is over the limit of" in refusal([*LOCKSTEP, *command.split()], repo.path)


@pytest.mark.parametrize("start, end", [("", "a = 1"), ("[", "a]"), ("a = {", "a = 1}")])
def test_an_endless_key_is_refused_under_the_caps(start, end, repo):
    repo.commit({"lockstep.toml": start + "a . 'b'.\"c\"." * 20_000 + end})
    assert "more than 32 parts" in refusal([*LOCKSTEP, "check"], repo.path)


@pytest.mark.parametrize("command", ["check", "coverage lcov.info"])
@pytest.mark.parametrize(
    "text, said",
    [("a = 1e" + "9" * 30, "too large"), ("a = " + "[" * 9999, "too deeply")],
    ids=["exponent", "depth"],
)
def test_every_reader_of_the_configuration_has_the_same_guards(command, text, said, repo):
    repo.commit(
        {"lockstep.toml": text, "lcov.info": "SF:a.py\nDA:1,1\nend_of_record\n", "a.py": "a"}
    )
    assert said in refusal([*LOCKSTEP, *command.split()], repo.path)


def test_a_huge_configuration_in_a_commit_is_not_read_whole(repo):
    with (repo.path / "lockstep.toml").open("wb") as file:
        file.truncate(2**25)
    repo.commit()
    data = Repository(repo.path).read("HEAD", "lockstep.toml")
    assert config.MAX_BYTES < len(data) < 2**25
