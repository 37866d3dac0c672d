import random
import re
from contextlib import suppress

import pytest

from service.pipeline import schema
from service.pipeline.config import ConfigError, load, measuring_jobs
from tests.support.programs import ROOT

USUAL = """\
setup = "pip install -e .[test]"

[jobs.test]
run = "pytest --junitxml=junit.xml --cov --cov-report=xml"
tags = ["cuda"]
matrix = { cupy = ["13.6", "14.2"] }
junit = "junit.xml"
coverage = "coverage.xml"

[jobs.bench]
benchmarks = ["benchmarks", "builtin"]
tags = ["cuda", "gpu=h100"]
threshold = "2%"

[jobs.julia-bench]
run = "julia --project=perf perf/runbenchmarks.jl out.json"
results = "out.json"
"""
JOB = '[jobs.a]\nrun = "true"\n'
BENCH = '[jobs.a]\nbenchmarks = "b"\n'


def specs(text):
    return {cell.spec.label: cell.spec for cell in load(text.encode(), []).cells}


def test_the_usual_file_gives_one_job_of_each_kind():
    old, new, bench, julia = specs(USUAL).values()
    assert (old.label, new.label) == ("test (cupy=13.6)", "test (cupy=14.2)")
    assert (old.kind, old.junit, old.coverage) == ("command", ["junit.xml"], ["coverage.xml"])
    assert new.env == {"MATRIX_CUPY": "14.2"}
    assert (bench.kind, bench.threshold, bench.backend) == ("benchmarks", 0.02, "cuda")
    assert (julia.kind, julia.results, julia.setup) == ("results", "out.json", old.setup)
    assert measuring_jobs(load(USUAL.encode(), [])) == [bench, julia]


def test_a_file_saved_on_windows_reads_the_same():
    text = USUAL + 'setup = """\nmake\nmake install\n"""\n'
    assert specs("\ufeff" + text.replace("\n", "\r\n")) == specs(text)


@pytest.mark.parametrize(
    ("files", "source"),
    [
        (["benchmarks/scan.py"], "benchmarks"),
        (["benchmarks/README", "a/benchmarks/b.py"], "builtin"),
    ],
)
@pytest.mark.parametrize("data", [None, b"", b'setup = "make"'])
def test_with_no_jobs_there_is_one_named_bench(data, files, source):
    (spec,) = measuring_jobs(load(data, files))
    assert (spec.label, spec.benchmarks, spec.setup) == (
        "bench",
        [source],
        "make" if data else None,
    )


def test_unquoted_versions_keep_their_digits():
    assert list(specs(JOB + "matrix.v = [1.1, 1.10, 2, true]")) == [
        f"a (v={value})" for value in ("1.1", "1.10", "2", "true")
    ]


def test_exclusions_and_overrides_choose_cells():
    found = specs("""
        env = { SHARED = "1", KEPT = "top" }
        [jobs.a]
        run = "true"
        matrix = { julia = ["1.10", "nightly"], card = ["A100", "H100", "T4"] }
        exclude = [{ julia = "nightly", card = ["A100", "T4"] }, { card = "T4" }]
        tags = ["gpu={matrix.card}"]
        env = { CHANNEL = "v{matrix.julia}-${HOME}", KEPT = "job" }
        [[jobs.a.overrides]]
        when = { card = "H100" }
        timeout = "2h"
        env = { BIG = 1 }
        [[jobs.a.overrides]]
        when = { julia = "nightly" }
        timeout = "1h 30 min"
    """)
    assert {label: spec.timeout for label, spec in found.items()} == {
        "a (julia=1.10, card=A100)": 3600,
        "a (julia=1.10, card=H100)": 7200,
        "a (julia=nightly, card=H100)": 5400,
    }
    spec = found["a (julia=1.10, card=H100)"]
    assert spec.tags == ["gpu=h100"]
    assert spec.env == {
        "SHARED": "1",
        "KEPT": "job",
        "CHANNEL": "v1.10-${HOME}",
        "BIG": "1",
        "MATRIX_JULIA": "1.10",
        "MATRIX_CARD": "H100",
    }


def test_a_matrix_value_never_enters_a_command():
    (spec,) = specs('[jobs.a]\nrun = "echo $MATRIX_V"\nmatrix.v = ["$(false); x"]').values()
    assert (spec.run, spec.env) == ("echo $MATRIX_V", {"MATRIX_V": "$(false); x"})


def test_a_job_can_drop_the_shared_setup():
    assert specs('setup = "make"\n' + JOB + 'setup = ""')["a"].setup is None


def test_a_job_on_the_cuda_back_end_asks_for_such_a_runner():
    assert specs(BENCH + 'backend = "cuda"')["a"].tags == ["cuda"]


def test_a_results_job_keeps_its_settings():
    keys = 'results = "./o.json"\nunit = "GB/s"\nhigher_is_better = true\nbudget = "90s"'
    spec = specs(JOB + keys + '\nthreshold = "0.7 %"')["a"]
    assert (spec.results, spec.unit, spec.higher_is_better) == ("o.json", "GB/s", True)
    assert (spec.budget, spec.threshold) == (90, 0.007)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (JOB + 'tgas = ["x"]', "jobs.a.tgas: unknown key; did you mean 'tags'?"),
        (JOB + "soft-fail = true", "did you mean 'soft_fail'?"),
        (JOB + 'depends_on = "b"', "did you mean 'needs'?"),
        ('[job.a]\nrun = "x"', "job: unknown key; did you mean 'jobs'?"),
        ('run = "x"', "run: unknown key; it belongs under a [jobs.NAME] heading"),
        ("[jobs.a]", "jobs.a: add run ="),
        ('[[jobs]]\nrun = "x"', "jobs: write a table"),
        ('[jobs."a b"]\nrun = "x"', "jobs.a b: 'a b' is no name"),
        (JOB + '[jobs.A]\nrun = "x"', "jobs.A: another job differs only in case"),
        ('[jobs.a]\nrun = ["x", "y"]', "jobs.a.run: write one string"),
        (JOB + "timeout = 30", "jobs.a.timeout: write a time with its unit"),
        (JOB + 'timeout = "0s"', "jobs.a.timeout: write a time above 0"),
        (
            BENCH + "threshold = 2",
            'jobs.a.threshold: a threshold is a percentage above zero, such as "2%"',
        ),
        (BENCH + 'threshold = "0%"', "jobs.a.threshold: a threshold is a percentage above zero"),
        (JOB + 'tags = "cuda=*"', "jobs.a.tags: 'cuda=*' would match no runner"),
        (BENCH + 'run = "x"', "jobs.a.run: a benchmarks job has no such key"),
        (BENCH + 'tags = "cuda"\ngpus = 0', "jobs.a.gpus: remove it"),
        (JOB + 'threshold = "1%"', "jobs.a.threshold: only a benchmarks or results job"),
        (JOB + 'gpus = "2"', "jobs.a.gpus: write a whole number"),
        (JOB + 'drafts = "no"', "jobs.a.drafts: write true or false"),
        (JOB + "soft_fail = [0]", "jobs.a.soft_fail: write true, or exit statuses"),
        (JOB + 'on = ["pull-request"]', "jobs.a.on: 'pull-request' is unknown; did you mean"),
        (JOB + 'junit = "../x.xml"', "jobs.a.junit: '../x.xml' leaves the checkout"),
        (JOB + 'artifacts = "/etc/*"', "leaves the checkout"),
        (JOB + 'env = { "A=B" = "x" }', "jobs.a.env.A=B: 'A=B' cannot name a variable"),
        (JOB + 'env = { A = "\\u0000" }', "jobs.a.env.A: remove the NUL"),
        (JOB + 'paths = "*.{cu,h}"', "write one pattern per choice"),
        (JOB + 'paths = "*a*a*a*a*a*b"', "over 4 wildcards"),
        (JOB + 'paths = "[z-a]"', "is no pattern"),
        (
            JOB + 'downstream = { repository = "o/r" }',
            "jobs.a.downstream.ref: this key is required",
        ),
        (JOB + 'needs = "aa"', "jobs.a.needs: no job is named 'aa'; did you mean 'a'?"),
        (JOB + 'needs = "a"', "jobs.a.needs: jobs wait in a circle (a -> a)"),
        (JOB + 'after = "b"\n[jobs.b]\nrun = "x"\nneeds = "a"', "a.after: jobs wait in a circle"),
        (JOB + "matrix.v = []", "jobs.a.matrix.v: list at least one value"),
        (JOB + 'matrix.v = [1, "1"]', "jobs.a.matrix.v: list '1' only once"),
        (JOB + "matrix = { v = 1, V = 2 }", "differ only in letter case"),
        (JOB + "matrix.v = [1]\nexclude = { v = 1 }", "jobs.a.exclude: it leaves no cell"),
        (JOB + "matrix.v = [1]\nexclude = { w = 1 }", "exclude[1]: the matrix has no axis 'w'"),
        (
            JOB + 'matrix.v = ["nightly"]\noverrides = [{ when.v = "nighty" }]',
            "jobs.a.overrides[1].when.v: the matrix has no 'nighty'; did you mean 'nightly'?",
        ),
        (JOB + 'tags = "{matrix.v}"', "jobs.a.tags: the matrix has no axis 'v'"),
        ('[jobs.a]\nrun = "x ${{ matrix.v }}"\nmatrix.v = [1]', 'write "$MATRIX_V"'),
        (JOB + '[schedules.n]\ncron = "61 * * * *"', "schedules.n.cron: '61 * * * *' is no cron"),
        (JOB + '[schedules.n]\ncron = "* * * * * *"', "it needs five fields"),
        (
            JOB + '[schedules.n]\ncron = "0 3 * * *"\njobs = "b"',
            "schedules.n.jobs: no job is named",
        ),
        (JOB + "[coverage]\npatch_target = 80", "lockstep.toml: coverage.patch_target: write a"),
        (JOB + "tags = [cuda]", "(at line 3, column 9): tags = [cuda]"),
    ],
)
def test_an_error_names_the_key_and_the_fix(text, said):
    with pytest.raises(ConfigError, match=re.escape(said)):
        specs(text)


def test_several_faults_are_named_at_once():
    with pytest.raises(ConfigError, match=r"jobs\.a\.gpus.*\n.*jobs\.a\.timeout"):
        specs(JOB + "timeout = 1\ngpus = -1")


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (JOB + "".join(f"matrix.v{n} = [1, 2]\n" for n in range(60)), "the limit is 256"),
        (
            "".join(f"[jobs.j{n}]\nrun = 'x'\nmatrix.v = {list(range(256))}\n" for n in range(5)),
            "the limit is 1,000 jobs",
        ),
        ("#" * 300_000, "over 256 KiB"),
        ("x = " + "[" * 50_000, "too deeply"),
        (JOB.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=["cells", "jobs", "bytes", "depth", "encoding"],
)
def test_limits(data, said):
    with pytest.raises(ConfigError, match=said):
        load(data if isinstance(data, bytes) else data.encode(), [])


def test_any_value_in_any_key_is_read_or_refused_by_name():
    values = ["1", "-1", "nan", "1e999", "true", '""', '"x"', '"!"', "[]", "[[]]", "[1]", "{}"]
    values += ["[{}]", "{ a = 1 }", "{ a = {} }", "1979-05-27", '["a"]', "[{ when = {} }]"]
    chance, loaded = random.Random(4), 0
    for _ in range(2000):
        top = f"{chance.choice(list(schema.File.model_fields))} = {chance.choice(values)}\n"
        key = f"{chance.choice(list(schema.Job.model_fields))} = {chance.choice(values)}\n"
        with suppress(ConfigError):
            loaded += len(specs(top * (chance.random() < 0.2) + JOB + key))
    assert 100 < loaded < 1900


def test_the_manual_describes_every_key_and_no_other():
    manual = (ROOT / "docs/pipelines.md").read_text()
    tables = (schema.File, schema.Job, schema.Override, schema.Schedule, schema.Releases)
    keys = {key for table in (*tables, schema.Downstream) for key in table.model_fields}
    described = re.findall(r"^\| Key \|.*\n((?:\|.*\n)+)", manual, re.MULTILINE)
    rows = re.findall(r"^\| `(?:[\w.]+\.)?(\w+)` \|", "".join(described), re.MULTILINE)
    assert set(rows) == keys


def test_the_manuals_examples_are_valid():
    manual = (ROOT / "docs/pipelines.md").read_text()
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert len(examples) > 2
    assert all(specs(example) for example in examples)
