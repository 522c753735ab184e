"""Explaining a failure from its log."""
