"""What past jobs left behind: the index of records, reports and metrics."""
