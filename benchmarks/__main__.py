import os
import platform
import subprocess
import sys

NAMES = (
    "recorders",
    "scale",
    "long_runs",
    "capture",
    "sampler",
    "previews",
    "summaries",
    "redaction",
    "dashboard",
    "sessions",
    "media",
    "workers",
    "gpu",
)

print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
for name in sys.argv[1:] or NAMES:
    print(f"\n{name}", flush=True)
    # A process each, so that one's imports and garbage do not weigh on the next.
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
