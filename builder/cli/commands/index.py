from pathlib import Path
from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, note, print_json, say, workspace_of


def command(
    context: typer.Context,
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the site is written.")],
    base_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The site's address, for install commands. Default: the browser's."),
    ] = None,
    title: Annotated[str, typer.Option(metavar="TEXT", help="The site's name.")] = "riscv64 wheels",
    as_json: JsonFlag = False,
) -> None:
    """Render the ledger as a static site: a simple index, and pages for people."""
    from builder.release.site.pages import write_site
    from builder.release.site.simple_index import web_address

    address = web_address(base_url, "--base-url") if base_url else None
    packages = write_site(workspace_of(context), out, title, address)
    for package in packages:
        if package.problem:
            note(f"warning: the page of {package.name} is made without its recipe: {package.problem}")
    files = sum(package.wheels for package in packages)
    say(f"{out / 'index.html'}  packages: {len(packages)}, wheels: {files}", as_json)
    if as_json:
        print_json({"out": str(out.resolve()), "packages": [p.name for p in packages], "files": files})
