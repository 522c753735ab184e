"""`build -r`: every wheel that an application needs on riscv64, found or built, in one folder."""
