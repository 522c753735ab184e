"""Requirements: resolving them, and building those that have no riscv64 wheel."""
