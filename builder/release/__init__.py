"""The wheelhouse, the ledger, the CI matrix, publishing and the index site."""
