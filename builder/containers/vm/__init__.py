"""A full riscv64 virtual machine, for tests that need a real kernel."""
