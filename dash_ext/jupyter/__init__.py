"""Magics, displays and server handlers."""
