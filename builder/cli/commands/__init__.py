"""One module per command. Each defines `command`, or `group` for subcommands, and is found by its name.

All of them are imported for `--help`, so they import the rest of rvwheels inside their functions.
"""
