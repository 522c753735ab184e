"""The ledger, the CI matrix, publishing and the index site."""
