"""The parts of the hardware report that describe the host."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from dash_ext.probes.cgroup import Cgroup
from dash_ext.records.reports import Hardware


@functools.cache
def _cpu_model() -> str | None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            command = ["sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(command, text=True, timeout=5).strip()
        with open("/proc/cpuinfo") as file:
            found = re.search(r"^(?:model name|Model|cpu)\s*: (.+)", file.read(1 << 14), re.M)
        return found[1] if found else None
    return platform.processor() or None


@functools.cache
def _machine_id() -> str:
    """Hashed with our own name, so that it cannot be matched with the id that others see."""
    identity = socket.gethostname()
    with contextlib.suppress(OSError):
        identity = Path("/etc/machine-id").read_text().strip() or identity
    return hashlib.sha256(f"dash_ext:{identity}".encode()).hexdigest()[:16]


def host_hardware(cgroup: Cgroup) -> Hardware:
    logical = psutil.cpu_count()
    allowed = (
        len(os.sched_getaffinity(os.getpid())) if hasattr(os, "sched_getaffinity") else logical
    )
    values = {
        "cpu_model": _cpu_model(),
        "physical_cores": psutil.cpu_count(logical=False),
        "logical_cores": logical,
        "usable_cores": min(filter(None, (allowed, cgroup.cpu_limit())), default=None),
    }
    unknown = {name: "the system does not say" for name, value in values.items() if value is None}
    limit = cgroup.memory_limit()
    if limit is None:
        unknown["memory_limit"] = "no container limit is set"
    return Hardware(
        **values,  # type: ignore[arg-type]
        total_memory=psutil.virtual_memory().total,
        memory_limit=limit,
        machine_id=_machine_id(),
        unknown=unknown,
    )
