"""rvwheels: tested riscv64 wheels from short recipes."""

__version__ = "0.8.0"
