import typer

from builder.cli.options import YesFlag, consent
from builder.cli.terminal import JsonFlag, note, print_json, print_table, workspace_of


def command(context: typer.Context, yes: YesFlag = False, as_json: JsonFlag = False) -> None:
    """Check what this machine lacks, and offer the fix."""
    import shlex
    from dataclasses import replace

    from builder.containers.engine.host import raise_unless_ready, remedies, repair_host
    from builder.containers.engine.lifecycle import try_engine
    from builder.containers.images.trial_run import try_a_container

    cache = workspace_of(context).cache
    checks = [replace(try_engine(check, cache), is_needed=True) for check in repair_host(cache, consent(yes))]
    if all(check.ok for check in checks):
        checks.append(try_a_container(cache, note))
    print_table(
        ["check", "state", "detail"],
        [[c.name, "ok" if c.ok else "missing", c.detail] for c in checks],
        as_json,
    )
    if as_json:
        listed = [{"name": check.name, "ok": check.ok, "detail": check.detail} for check in checks]
        fixes = [shlex.join(fix) for fix in remedies(checks)]
        print_json({"ok": all(check.ok for check in checks), "checks": listed, "commands": fixes})
    raise_unless_ready(checks)
