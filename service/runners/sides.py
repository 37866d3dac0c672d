"""Turns checkouts into sides: set up, or restored from the last time that they were."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from service.errors import LockstepError
from service.git.checkout import digest
from service.git.repository import GitError
from service.protocol.job import JobSpec, Message
from service.protocol.measure import Side
from service.runners import cache, environment, variables, venvs, versions
from service.runners.cache import BUILT, LIVE, Cache
from service.runners.processes import Access, Shell, Stop

# The folders of a side.
SOURCE, DOWNSTREAM, PYTHON, HOME = PARTS = "src", "downstream", "env", "home"
JULIA_CACHES = ("artifacts", "clones", "compiled", "packages", "registries")

Checkout = Callable[[Path], None]  # fills SOURCE, and perhaps DOWNSTREAM, in the given folder


class SetupFailed(LockstepError):
    def __init__(self, side: str, status: int) -> None:
        super().__init__(f"set-up failed on the {side} with exit status {status}")
        self.side = side  # "head" or "base"
        self.status = status


class Resolved(Message):
    """What a set-up installed."""

    packages: dict[str, str] = {}
    refused: dict[str, str] = {}  # the other side's versions that it would not take


@dataclass
class Claim:
    name: str
    folder: Path
    resolved: Resolved | None  # None until it is built

    @property
    def live(self) -> Path:
        return self.folder / LIVE


@dataclass
class Workshop:
    """Builds one job's sides. They last until `stack` closes."""

    cache: Cache
    stack: ExitStack
    shell: Shell
    spec: JobSpec
    host: Mapping[str, str]  # the variables inherited from this process
    scope: object  # only jobs of one scope share what they build
    secrets: Mapping[str, str] = field(default_factory=dict)
    pins: Mapping[str, str] = field(default_factory=dict)
    fresh: bool = False
    working_tree: Path | None = None  # set for a user's own command, which keeps the user's home
    readable: list[Path] = field(default_factory=list)
    needs_base: bool = True  # if not, a base that does not build is left out, and this says why:
    base_fault: str = ""

    @cached_property
    def scratch(self) -> Path:
        return self.stack.enter_context(self.cache.scratch())

    @cached_property
    def tools(self) -> Path:
        """Where compilers and package managers keep their caches."""
        entry = self.stack.enter_context(self.cache.shared(cache.TOOLS, cache.key(self.scope)))
        # Its name is new after each eviction, and so are the sides, which may refer into it.
        with suppress(FileExistsError):
            (entry / "current").symlink_to(os.urandom(4).hex())
        folder = (entry / "current").resolve()
        for name in JULIA_CACHES:
            with suppress(FileExistsError):
                (folder / f"julia-{name}").mkdir(parents=True)
        return folder

    @cached_property
    def host_software(self) -> environment.Software:
        return environment.host_software(self.host)

    def build(self, head: Checkout, base: Checkout | None = None) -> tuple[Side, Side | None]:
        claims: list[Claim] = []
        if base:
            with self._doing_without_base(claims):
                claims.append(self._claim("base", base))
        claims.append(self._claim("head", head))
        changed = versions.changed(claims[0].live / SOURCE, claims[-1].live / SOURCE)
        first: Claim | None = None
        # A side that is already built leads, so that only the other has to be.
        for claim in sorted(claims, key=lambda claim: claim.resolved is None):
            with self._doing_without_base(claims) if claim.name == "base" else nullcontext():
                leading = first.resolved.packages if first and first.resolved else {}
                if first:
                    versions.share_manifests(first.live / SOURCE, claim.live / SOURCE)
                self._make_ready(claim, {k: v for k, v in leading.items() if k not in changed})
                first = claim
        sides = {each.name: self._side(each.live, each.folder / "pins.txt") for each in claims}
        return sides["head"], sides.get("base")

    @contextmanager
    def _doing_without_base(self, claims: list[Claim]) -> Iterator[None]:
        """The change may be the one that mends the build."""
        try:
            yield
        except (SetupFailed, GitError) as error:
            if self.needs_base:
                raise
            checking_out = isinstance(error, GitError)
            self.base_fault = (
                f"the base cannot be checked out ({error})" if checking_out else str(error)
            )
            self.shell.say(f"Going on without the base: {self.base_fault}")
            claims[:] = [claim for claim in claims if claim.name != "base"]

    def access(self, sides: Iterable[Side]) -> Access:
        # Each part is mounted alone, so that a job cannot put a link in its place.
        folders = [side.root.parent for side in sides]
        parts = [folder / part for folder in folders for part in PARTS]
        pins = [folder.with_name("pins.txt") for folder in folders]
        return Access([*filter(Path.exists, parts), self.tools], [*self.readable, *pins])

    def _claim(self, name: str, checkout: Checkout) -> Claim:
        staged = self.scratch / name
        staged.mkdir()
        checkout(staged)
        self.shell.stop.check()
        folder = self.stack.enter_context(self.cache.side(self._key(staged)))
        staged.rename(folder / LIVE)
        record = folder / BUILT / "resolved.json"
        reusable = record.exists() and not self.fresh
        return Claim(
            name, folder, Resolved.model_validate_json(record.read_bytes()) if reusable else None
        )

    def _key(self, staged: Path) -> str:
        if not self.spec.setup:
            return cache.key(staged)
        host = {
            k: v
            for k, v in self.host.items()
            if not variables.matches(k, variables.NOT_OF_THE_BUILD)
        }
        given = self.spec.env, dict(self.secrets), dict(self.pins)
        interpreter = sys.executable, self.host_software.model_dump()
        return cache.key(self.tools, digest(staged), self.spec.setup, host, given, interpreter)

    def _make_ready(self, claim: Claim, wanted: dict[str, str]) -> None:
        (claim.folder / "pins.txt").write_text(versions.constraints(self.pins))
        if claim.resolved and all(
            version
            in (claim.resolved.packages.get(name, version), claim.resolved.refused.get(name))
            for name, version in wanted.items()
        ):
            self.shell.say(f"Reusing the built {claim.name}")
            self._restore(claim)
        elif self.spec.setup:
            self._set_up(claim, self.spec.setup, wanted)
        else:
            self._furnish(claim.live)

    def _furnish(self, live: Path) -> None:
        if self._own_python:
            folders = [path for path in self.host_software.path if not self._is_project(path)]
            venvs.create(live / PYTHON, folders, self.host.get("PATH", os.defpath))
        if not self.working_tree:
            (depot := live / HOME / ".julia").mkdir(parents=True)
            for name in JULIA_CACHES:
                (depot / name).symlink_to(self.tools / f"julia-{name}")

    def _set_up(self, claim: Claim, setup: str, wanted: dict[str, str]) -> None:
        untouched, pins = self.scratch / claim.name, claim.folder / "pins.txt"
        # Holding the host's own packages too would bind the tools that pip builds with.
        held = dict(wanted.items() - self.host_software.packages.items())
        if held:
            cache.copy(claim.live, untouched)
        side = self._side(claim.live, pins)
        upgrade = {"PIP_UPGRADE": "1", "PIP_UPGRADE_STRATEGY": "eager"} if self.fresh else {}
        while True:
            self.shell.say(f"Setting up the {claim.name}")
            self._furnish(claim.live)
            pins.write_text(versions.constraints({**held, **self.pins}))
            finished = self.shell.script(setup, side.root, upgrade | side.env, self.access([side]))
            if not finished.status:
                break
            if not (conflicts := versions.refused(finished.tail, held)):
                raise SetupFailed(claim.name, finished.status)
            self.shell.say(f"The {claim.name} needs its own {', '.join(sorted(conflicts))}")
            held = {name: version for name, version in held.items() if name not in conflicts}
            cache.remove(claim.live)
            cache.copy(untouched, claim.live)
        pins.write_text(versions.constraints(self.pins))
        packages = self.software(side, self.shell.stop).packages
        claim.resolved = Resolved(
            packages=packages, refused=dict(wanted.items() - packages.items())
        )
        self._keep(claim.folder, claim.resolved)

    def software(self, side: Side, stop: Stop) -> environment.Software:
        roots = list(dict.fromkeys([side.root, side.root.with_name(SOURCE)]))
        shell = replace(self.shell, stop=stop)
        return environment.software(side.python, side.env, roots, shell, self.access([side]))

    def _keep(self, folder: Path, resolved: Resolved) -> None:
        """Copies a side before the job can write to it."""
        draft = self.scratch / BUILT
        cache.copy(folder / LIVE, draft)
        (draft / "resolved.json").write_text(resolved.model_dump_json())
        if (folder / BUILT).exists():
            (folder / BUILT).rename(self.scratch / folder.name)
        draft.rename(folder / BUILT)

    def _restore(self, claim: Claim) -> None:
        checked_out = claim.live.rename(self.scratch / claim.name)
        cache.copy(claim.folder / BUILT, claim.live)
        # The files are the same, but the commit may be another.
        for git_dir in checked_out.glob("*/.git"):
            target = claim.live / git_dir.relative_to(checked_out)
            cache.remove(target)
            git_dir.rename(target)

    @property
    def _own_python(self) -> bool:
        return bool(self.spec.setup) or self.spec.kind == "command"

    def _is_project(self, path: Path) -> bool:
        inside = self.working_tree is not None and path.is_relative_to(self.working_tree)
        return inside and not path.is_relative_to(sys.prefix)

    def _side(self, live: Path, pins: Path) -> Side:
        root = live / (DOWNSTREAM if self.spec.downstream else SOURCE)
        python = live / PYTHON / "bin/python" if self._own_python else Path(sys.executable)
        env = variables.compiler_caches(self.tools) | self._inherited(root)
        env |= {"CCACHE_BASEDIR": str(live), "CCACHE_NOHASHDIR": "1"}
        if not self.working_tree:
            env |= variables.compiler_caches(self.tools)
            env |= {"HOME": str(live / HOME), "XDG_CACHE_HOME": str(self.tools), "CI": "true"}
        if self.spec.downstream:
            env["LOCKSTEP_UPSTREAM"] = str(live / SOURCE)
        env |= self.spec.env | dict(self.secrets)
        env["PATH"] = os.pathsep.join([str(python.parent), env.get("PATH", os.defpath)])
        if self._own_python:
            env |= {
                "VIRTUAL_ENV": str(live / PYTHON),
                "PIP_CONSTRAINT": f"{env.get('PIP_CONSTRAINT', '')} {pins.as_uri()}".strip(),
                "UV_CONSTRAINT": f"{env.get('UV_CONSTRAINT', '')} {pins}".strip(),
                "UV_PROJECT_ENVIRONMENT": str(live / PYTHON),
                "UV_LINK_MODE": "copy",  # or a write to a package would reach uv's cache
            }
        return Side(root=root, python=python, env=env, installed=bool(self.spec.setup))

    def _inherited(self, root: Path) -> dict[str, str]:
        """A search path's entries in the user's working tree become this side's folders."""
        env = dict(self.host)
        for name in env.keys() & variables.LEADING_TO_CODE:
            entries = []
            for entry in env.pop(name).split(os.pathsep):
                if self.working_tree and self._is_project(Path(entry)):
                    entries.append(str(root / Path(entry).relative_to(self.working_tree)))
                elif name != "PYTHONPATH" or not self._own_python:  # it has them, behind its own
                    entries.append(entry)
            if entries:
                env[name] = os.pathsep.join(entries)
        return env
