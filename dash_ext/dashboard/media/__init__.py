"""Logged pictures, text, tables and clips."""
