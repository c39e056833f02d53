"""The error and the warning that users can catch or filter."""


class FormatError(ValueError):
    """A path is not a recording that this release can read. The message names the cause."""


class RecordingWarning(UserWarning):
    """Part of a recording could not be written or read. Everything else carries on."""
