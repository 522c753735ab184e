"""The command line: the only part of rvwheels that prints."""
