"""Telling the user, through Apprise, that a run has gone wrong or has ended."""
