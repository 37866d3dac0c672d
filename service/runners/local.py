"""Prepares a measurement of a user's own repository, for `bench`, `doctor` and `bisect`."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from service.errors import LockstepError
from service.git.checkout import check_out, copy_working_tree, initialised_submodule
from service.git.repository import Repository
from service.protocol.job import JobSpec
from service.protocol.measure import MeasureRequest
from service.runners import gpus, variables
from service.runners.cache import Cache
from service.runners.processes import Shell
from service.runners.sides import SOURCE, Workshop
from service.settings.runner import HostSettings


@contextmanager
def prepared(
    repository: Repository,
    spec: JobSpec,
    *,
    head: str | None,
    base: str | None,
    backend: Literal["cuda", "cpu"] | None,
    keyword: str = "",
) -> Iterator[MeasureRequest]:
    """Copies and sets up both sides, then holds a GPU. A `head` of None is the working tree.

    Raises `sides.SetupFailed` where a side does not build.
    """
    settings, cards = HostSettings.load(), gpus.visible()
    backend = backend or spec.backend or ("cuda" if cards else "cpu")
    if backend == "cuda" and not cards:
        raise LockstepError(
            "the cuda back end needs an NVIDIA GPU, and none is visible here; "
            "`--backend cpu` times the array benchmarks on NumPy"
        )
    cache, shell = Cache.open(settings), Shell(_to_stderr)
    working_tree = repository.path.resolve()

    def checkout(commit: str | None, folder: Path) -> None:
        if commit:
            check_out(repository, commit, folder / SOURCE, str(working_tree), initialised_submodule)
        else:
            ours = [p for p in (cache.root, Path(sys.prefix)) if working_tree in p.parents]
            copy_working_tree(Repository(working_tree), folder / SOURCE, without=ours)

    with ExitStack() as stack:
        stack.callback(cache.trim)
        workshop = Workshop(
            cache,
            stack,
            shell,
            spec,
            host=variables.inherited([*variables.FOR_THE_USER, *settings.pass_env]),
            scope=("local", working_tree),
            secrets={name: os.environ[name] for name in spec.secrets if name in os.environ},
            working_tree=working_tree,
        )
        sides = workshop.build(
            partial(checkout, None if head is None else repository.resolve(head)),
            None if base is None else partial(checkout, repository.resolve(base)),
        )
        held: list[gpus.Gpu] = []
        if backend == "cuda":
            among, locks = gpus.matching(cards, spec.tags), gpus.Locks(settings.lock_dir)
            held = stack.enter_context(locks.hold(among, spec.gpus or 1, shell))
        head_side, base_side = (side and side.given(gpus.selecting(held)) for side in sides)
        yield MeasureRequest(
            spec=spec,
            backend=backend,
            head=head_side,
            base=base_side,
            keyword=keyword,
            gpu=held[0].id if held else None,
            working_tree=working_tree,
        )


def _to_stderr(data: bytes) -> None:
    sys.stderr.write(data.decode(errors="replace"))
    sys.stderr.flush()
