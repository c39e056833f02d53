"""Telling a rank that its launcher ended from the one whose death was the reason.

A handler in Python would not run while the rank waits in a collective call, and so would keep it
alive. `faulthandler` notes the signal from C, and then lets it take its usual course.
"""

import contextlib
import faulthandler
import signal
from pathlib import Path
from typing import BinaryIO

from dash_ext.store.liveness import TERMINATION_FILE

_file: BinaryIO | None = None


def note_in(folder: Path) -> None:
    """A program with a handler of its own ends in its own way, and is left alone."""
    global _file
    stop_noting()
    if hasattr(faulthandler, "register") and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        with contextlib.suppress(OSError):
            _file = (folder / TERMINATION_FILE).open("ab", buffering=0)
            faulthandler.register(signal.SIGTERM, _file, all_threads=False, chain=True)


def stop_noting() -> None:
    global _file
    # Unregistering puts back the handler from before ours, over any that was set since.
    if _file is not None and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        faulthandler.unregister(signal.SIGTERM)
        _file.close()
        _file = None
