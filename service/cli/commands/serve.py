"""Run the server: webhook, job queue, reports and API."""

import argparse
import gc
import logging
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
    from service.api import app, serving
    from service.builds.context import Context
    from service.settings.server import ServerSettings

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    context = Context.open(ServerSettings.load(host=arguments.host, port=arguments.port))
    context.github()  # a bad key or URL stops the server here, not each build later
    application = app.create(context)
    listener, url = serving.listen(context.settings.host, context.settings.port)
    gc.freeze()  # or each full collection walks every imported module, in some request's time
    print(f"Listening on {url}", flush=True)
    with suppress(KeyboardInterrupt):  # uvicorn drains, then raises the signal again
        serving.server(application).run([listener])
    return FINE
