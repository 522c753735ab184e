from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from builder.cli.options import ImportOption, take_in
from builder.cli.terminal import JsonFlag, note, print_json, print_table, say, shown, workspace_of
from builder.errors import InputError, NotReadyError

if TYPE_CHECKING:
    from builder.history.report.tables import Cell

DEFAULT_RUNS = 50


def _as_text(cell: "Cell") -> str:
    if isinstance(cell, Path):
        return shown(cell)
    return cell if isinstance(cell, str) else cell.url


def command(
    context: typer.Context,
    runs: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, metavar="N", help=f"The last N runs. {DEFAULT_RUNS} without --days."),
    ] = None,
    days: Annotated[float | None, typer.Option(metavar="N", help="The last N days.")] = None,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="Only this branch.")] = None,
    job: Annotated[
        str | None,
        typer.Option(
            metavar="GLOB",
            help="Only jobs that match a package, a Python, NAME==VERSION, or a whole name such as "
            "'lz4==4.* cp313'.",
        ),
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Most entries in each list.")] = 10,
    github: Annotated[
        str | None, typer.Option(metavar="OWNER/REPO", help="Read GitHub Actions in place of records.")
    ] = None,
    places: ImportOption = None,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write one self-contained page.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what fails, what is flaky and what is slow."""
    import time
    from dataclasses import asdict

    from builder.cli.actions import append_summary
    from builder.cli.markdown import markdown
    from builder.disk import write_atomically
    from builder.history.indexing import open_history
    from builder.history.jobs import Selection, one_line
    from builder.history.report.analysis import ReportScope, make_report, select_rows
    from builder.history.report.tables import headline, tables

    if days is not None and not days > 0:
        raise InputError("--days must be more than 0")
    if github is not None and places:
        raise InputError("--github and --import exclude each other: one reads Actions, the other records")
    runs = runs or (None if days else DEFAULT_RUNS)
    selection = Selection(time.time(), runs, days, branch and one_line(branch), job and one_line(job))
    workspace = workspace_of(context)
    left_out = take_in(workspace, places)
    if github is not None:
        from builder.history.github_runs import fetch_runs
        from builder.sources.github import GitHub, check_repository

        check_repository(github)
    with open_history(workspace, create=github is not None, notify=note) as history:
        if github is None:
            scope = ReportScope(problems=left_out + history.unreadable)
        else:
            with GitHub.from_environment(note) as client:
                scope = fetch_runs(history.database, client, github, selection)
        rows = select_rows(history.database, selection, scope)
        report = make_report(history, rows, selection, scope, top)

    if not as_markdown:  # whoever asks for Markdown sends it to the summary themselves
        append_summary(markdown(report, top))
    if html:
        from builder.history.report.page import html_page

        write_atomically(html, html_page(report, rows, top, selection.now, html.resolve().parent))
        note(f"wrote {shown(html)}")
    if as_json:
        print_json(asdict(report))
    if as_markdown:
        say(markdown(report, top), as_json, verbatim=True)
    elif not as_json:
        say(headline(report))
        for table in tables(report, top):
            say(f"\n{table.title}")
            print_table(table.headings, ([_as_text(cell) for cell in row] for row in table.rows))
    for problem in report.problems:
        note(f"warning: {problem}")
    if not report.complete:
        raise NotReadyError(
            "the report is incomplete", "run the command again; it fetches only what is missing"
        )
