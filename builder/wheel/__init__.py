"""Reading, editing and auditing wheels."""
