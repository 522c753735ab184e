"""Images: naming, building, pulling, extending and pruning them."""
