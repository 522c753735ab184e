"""The engine, images and twins: all that runs a command on riscv64."""

from pathlib import Path

DATA = Path(__file__).with_name("data")
REPOSITORY = "localhost/rvwheels"
"""Where the engine keeps the images that rvwheels makes."""
