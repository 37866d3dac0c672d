"""Run the server: webhook, job queue, reports and API."""

import argparse
import gc
from contextlib import suppress

from service.cli.main import FINE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host", help="address to listen on (default: LOCKSTEP_HOST, or 127.0.0.1)"
    )
    parser.add_argument(
        "--port", type=int, help="0 picks a free one (default: LOCKSTEP_PORT, or 8000)"
    )


def run(arguments: argparse.Namespace) -> int:
    from service import logs
    from service.api import app, serving
    from service.builds.context import Context
    from service.settings.server import ServerSettings

    settings = ServerSettings.load(host=arguments.host, port=arguments.port)
    logs.configure(settings)
    context = Context.open(settings)
    context.github()  # a bad key or URL stops the server here, not each build later
    application = app.create(context)
    listener, url = serving.listen(settings.host, settings.port)
    gc.freeze()  # or each full collection walks every imported module, in some request's time
    print(f"Listening on {url}", flush=True)
    logs.event("started", url=url)
    with suppress(KeyboardInterrupt):  # uvicorn drains, then raises the signal again
        serving.server(application).run([listener])
    logs.event("stopped")
    return FINE
