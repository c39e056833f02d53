"""The package's version, and the name and version of its file format."""

__version__ = "0.1.0"

FORMAT = "dash_ext"
# Raised only when a reader of the previous version would misread a file. New columns and new
# kinds of row do not raise it.
FORMAT_VERSION = 1
