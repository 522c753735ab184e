"""What past jobs left behind: records, diagnosis, reports and metrics."""
