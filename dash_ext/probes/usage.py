"""This process's memory at this moment. Cheap enough for the user's thread, and asks no driver."""

import functools
import os
import sys
from typing import NamedTuple

import psutil

from dash_ext import frameworks


class Usage(NamedTuple):
    # On the host the resident size, and on an accelerator what its allocator has handed out.
    used: float
    # Without pages of mapped files, which reading a data set adds and the system can take back.
    private: float
    # The most since the process began, or since the user reset the allocator's counter.
    highest: float | None


# By id, since a forked child is another.
_process = functools.lru_cache(1)(psutil.Process)


def _host() -> Usage:
    memory = _process(os.getpid()).memory_info()
    if sys.platform == "win32":
        return Usage(memory.rss, memory.private, memory.peak_wset)
    import resource

    highest = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)
    return Usage(memory.rss, memory.rss - getattr(memory, "shared", 0), highest)


def usage() -> dict[str, Usage]:
    """By device. Where two frameworks use one, the one that holds more of it speaks for it."""
    found = {"cpu": _host()}
    for framework in frameworks.loaded():
        values = {(one.device, one.name): one.value for one in framework.allocators()}
        for (device, name), used in values.items():
            known = found[device].used if device in found else 0
            if name == "allocator.allocated" and used is not None and used >= known:
                found[device] = Usage(used, used, values.get((device, "allocator.peak")))
    return found
