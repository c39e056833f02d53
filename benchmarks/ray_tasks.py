"""What recording adds to a Ray task and to an actor's call, on the tests' isolated cluster."""

import time
from pathlib import Path

import dash_ext
from tests.support.ray_cluster import Cluster

_CELL = """
    import threading, time
    import ray
    import dash_ext
    from dash_ext.integrations.ray import collect, record

    def milliseconds(call, times):
        ray.get([call() for _ in range(20)])
        began = time.perf_counter()
        ray.get([call() for _ in range(times)])
        return round((time.perf_counter() - began) / times * 1000, 2)

    def idle():
        pass

    def busy():
        for step in range(10):
            dash_ext.log({"loss": 1.0})

    class Actor:
        def do(self, logs):
            if logs:
                busy()

    threads = ray.remote(record(threading.active_count))
    plain, actor = ray.remote(Actor).remote(), ray.remote(record(Actor))
    session = collect()
    actor = actor.remote()
    result = {"threads in a task, before": ray.get(threads.remote())}
    result["task, not recorded (ms)"] = milliseconds(ray.remote(idle).remote, 1000)
    result["task, records nothing (ms)"] = milliseconds(ray.remote(record(idle)).remote, 200)
    result["task, 10 logs (ms)"] = milliseconds(ray.remote(record(busy)).remote, 1000)
    result["call, not recorded (ms)"] = milliseconds(lambda: plain.do.remote(False), 1000)
    result["call, records nothing (ms)"] = milliseconds(lambda: actor.do.remote(False), 1000)
    result["call, 10 logs (ms)"] = milliseconds(lambda: actor.do.remote(True), 1000)
    result["threads in a task, after"] = ray.get(threads.remote())
    result["session"] = session.path
"""


def main() -> None:
    cluster = Cluster()
    try:
        figures = cluster.run(_CELL)
        session = Path(figures.pop("session"))
        began = time.perf_counter()
        figures["rows"] = len(dash_ext.open(session).metrics())
        figures["reading them (s)"] = round(time.perf_counter() - began, 2)
        figures["workers"] = len(list((session / "workers").iterdir()))
        figures["bytes"] = sum(f.stat().st_size for f in session.rglob("*") if f.is_file())
    finally:
        cluster.close()
    for name, figure in figures.items():
        print(f"{name:30}{figure:>14,}")


if __name__ == "__main__":
    main()
