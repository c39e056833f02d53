"""Callbacks and loggers for training libraries. Each module imports its own library."""
