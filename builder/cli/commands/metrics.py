from typing import Annotated

import typer

from builder.cli.options import ImportOption, take_in
from builder.cli.terminal import JsonFlag, note, print_json, say, workspace_of
from builder.errors import InputError

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 9464


def command(
    context: typer.Context,
    serve: Annotated[bool, typer.Option("--serve", help="Answer scrapes until interrupted.")] = False,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help=f"Where to listen. Default: {DEFAULT_HOST}.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help=f"Default: {DEFAULT_PORT}. 0: any.")
    ] = None,
    places: ImportOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print or serve Prometheus metrics for the last 24 hours and 7 days."""
    import json
    import time
    from contextlib import suppress

    from builder.history.indexing import open_history
    from builder.history.metrics import collect_metrics, exposition

    if not serve and (host, port) != (None, None):
        raise InputError("--host and --port need --serve")
    workspace = workspace_of(context)
    left_out = take_in(workspace, places)
    with open_history(workspace, notify=note) as history:
        for problem in left_out + history.unreadable:
            note(f"warning: {problem}")
        metrics = None if serve else collect_metrics(history, time.time())
    if metrics and as_json:
        # Indenting is several times slower.
        say(json.dumps(metrics.overall | {"groups": metrics.groups}), verbatim=True)
    elif metrics:
        for family in exposition(metrics):
            say(family, verbatim=True)
    else:
        from builder.history.metrics import MetricsServer

        address = (DEFAULT_HOST if host is None else host, DEFAULT_PORT if port is None else port)
        with MetricsServer(workspace, *address, warn=note) as server, suppress(KeyboardInterrupt):
            note(f"serving {server.url}")
            if as_json:
                print_json({"url": server.url})
            server.serve_forever()
