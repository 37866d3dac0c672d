"""Build an example library's pull request; on a terminal, then serve its dashboard."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from service.cli.client import Client
from service.cli.main import FAILED, FINE
from service.errors import LockstepError
from service.git.repository import Repository
from service.runners.sandbox import bubblewrap_works
from service.runners.scratch import PLAIN_GIT, commit, empty_repository

NAME, BRANCH = "example/tinygpu", "tidy-softmax"
LOCKSTEP = [sys.executable, "-P", "-m", "service"]
# The wheel carries the example inside the package.
EXAMPLES = [Path(__file__).parents[1] / "example", Path(__file__).parents[3] / "examples/demo"]

Process = subprocess.Popen[str]


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lockstep-demo-")))
        # The user's own settings might point at a real database. The GPU's lock stays shared.
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("LOCKSTEP_") or name == "LOCKSTEP_LOCK_DIR"
        } | {"LOCKSTEP_DATA_DIR": str(folder / "data"), "LOCKSTEP_CACHE_DIR": str(folder / "cache")}
        env["LOCKSTEP_LOG_LEVEL"] = "warning"

        _say(f"Making {NAME}, whose branch {BRANCH} slows one function down")
        example = next(path for path in EXAMPLES if path.is_dir())
        library = stack.enter_context(empty_repository())
        commit(library, "Add the library", example / "main")
        library.run("switch", "--quiet", "--create", BRANCH, env=PLAIN_GIT)
        commit(library, "Tidy softmax", example / "branch")

        server = stack.enter_context(_started(env, "serve", "--port", "0"))
        env["LOCKSTEP_URL"] = _first_line(server).removeprefix("Listening on ")
        _say(f"The server listens on {env['LOCKSTEP_URL']}")
        _output(
            env, "repo", "add", NAME, "--url", str(library.path), "--main-branch=main", "--public"
        )
        token = _output(env, "token", "create", "--scope", "runner")
        sandbox = "bubblewrap" if bubblewrap_works() else "none"
        runner = stack.enter_context(
            _started(env | {"LOCKSTEP_RUNNER_TOKEN": token}, "runner", "--sandbox", sandbox)
        )

        env["LOCKSTEP_TOKEN"] = _output(env, "token", "create", "--scope", "write")
        submit = stack.enter_context(_started(env, "submit", NAME, BRANCH, "--format", "markdown"))
        needs = {"server": server, "runner": runner}
        print(_result(submit, needs), flush=True)
        if submit.returncode != FAILED:
            raise LockstepError("the example's slowdown was not reported: see above for why")
        if sys.stdout.isatty():
            with suppress(KeyboardInterrupt):
                _serve(env, library, needs)
    return FINE


def _serve(env: dict[str, str], library: Repository, needs: dict[str, Process]) -> None:
    """The history is measured for real, so it grows while the user looks around."""
    library.run("switch", "--quiet", "main", env=PLAIN_GIT)
    before = [commit(library, f"Change nothing ({n})") for n in (1, 2)]
    library.run("merge", "--quiet", "--squash", BRANCH, env=PLAIN_GIT)
    merged = commit(library, f"Tidy softmax (merges {BRANCH})")
    after = [commit(library, f"Change nothing ({n})") for n in (3, 4)]

    url = env["LOCKSTEP_URL"]
    _say(f"The dashboard is at {url}/repos/{NAME}, and that build at {url}/builds/1")
    _say(f"To try its buttons, sign in with the token {env['LOCKSTEP_TOKEN']}")
    _say("The branch is now merged, and main's history fills in as it is timed. Ctrl-C ends it.")
    client = Client(argparse.Namespace(url=url, token=env["LOCKSTEP_TOKEN"]))
    for ref in (*before, merged, *after):
        client.send("POST", f"/api/repos/{NAME}/builds", json={"ref": ref})
    _result(needs["server"], needs)
    raise LockstepError("the server stopped: see above for why")


@contextmanager
def _started(env: dict[str, str], *arguments: str) -> Iterator[Process]:
    # In a group of its own, so that Ctrl-C ends them in order: the runner before its server.
    with subprocess.Popen(
        [*LOCKSTEP, *arguments], env=env, stdout=subprocess.PIPE, encoding="utf-8", process_group=0
    ) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()


def _first_line(process: Process) -> str:
    assert process.stdout
    if line := process.stdout.readline().strip():
        return line
    raise LockstepError("a step of the demo failed: see above for why")


def _output(env: dict[str, str], *arguments: str) -> str:
    done = subprocess.run([*LOCKSTEP, *arguments], env=env, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise LockstepError(f"`lockstep {arguments[0]}` failed: see above for why")
    return done.stdout.strip()


def _result(process: Process, needs: dict[str, Process]) -> str:
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=1)[0]
        for name, other in needs.items():
            if other.poll() is not None:
                raise LockstepError(f"the {name} stopped: see above for why")


def _say(step: str) -> None:
    print(step, file=sys.stderr, flush=True)
