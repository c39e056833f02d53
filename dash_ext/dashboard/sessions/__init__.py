"""The list and the table of sessions."""
