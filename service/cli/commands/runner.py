"""Take jobs from a server, and run them on this machine."""

import argparse
import logging
import math
from collections.abc import Callable
from functools import partial

from service.cli.main import FINE

SETTINGS = {
    "--url": ("url", "the server's address"),
    "--token": ("runner_token", "the runner's token; other users can see a command line"),
    "--token-file": ("runner_token_file", "a file that holds the runner's token"),
    "--name": ("runner_name", "the runner's name on the server"),
    "--tags": ("runner_tags", "tags beside the detected ones, with commas between"),
    "--gpus": ("runner_gpus", "how many GPUs to use"),
    "--probe": ("runner_probe", "a shell command that fails when the GPU is faulty"),
    "--sandbox": ("sandbox", "`bubblewrap`, `none`, or a container command"),
    "--slurm": ("slurm", "options for srun, to run each job in a Slurm allocation"),
    "--slurm-jobs": ("slurm_jobs", "how many jobs may wait or run in Slurm at once"),
}

logger = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    for flag, (setting, meaning) in SETTINGS.items():
        metavar = flag.rpartition("-")[2].upper()
        described = f"{meaning} (LOCKSTEP_{setting.upper()})"
        parser.add_argument(flag, dest=setting, metavar=metavar, help=described)
    parser.add_argument("--once", action="store_true", help="run one job, then exit")
    parser.add_argument(
        "--max-idle",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="exit after this long without a job",
    )


def run(arguments: argparse.Namespace) -> int:
    from service import logs
    from service.protocol.runner import Lease
    from service.runners.client import Server
    from service.runners.host import Host
    from service.runners.job import Job
    from service.runners.loop import Place, Runner, Work
    from service.runners.slurm import Allocation, Cluster
    from service.settings.runner import RunnerSettings

    settings = RunnerSettings.load(
        **{name: getattr(arguments, name) for name, _ in SETTINGS.values()}
    )
    logs.configure(settings)
    server = Server(settings.url, settings.token())
    place: Place
    take: Callable[[Lease], Work]
    if settings.slurm is None:
        place = Host(settings)
        take = partial(Job, host=place, server=server)
    else:
        place = Cluster(settings, settings.slurm)
        take = partial(Allocation, cluster=place, server=server)
    tags = ", ".join(place.offer(reserved=0).tags)
    logger.info("%s offers %s to %s", settings.runner_name, tags, server.url)
    Runner(place, take, server, arguments.once, arguments.max_idle).run()
    return FINE
