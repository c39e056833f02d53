"""A server's part in notifications: a process that is killed cannot send its own."""

import asyncio
import time
from collections.abc import Callable, Sequence

from tornado.ioloop import PeriodicCallback

from dash_ext.jupyter.server.library import Library
from dash_ext.notifications import deaths
from dash_ext.notifications.outbox import Outbox

# With very many sessions it looks less often, to take at most this share of the time.
_TIME_SHARE = 0.02


def watch_for_deaths(library: Library, notify: Sequence[str], log: Callable[[str], None]) -> None:
    if not notify:
        return
    watch = deaths.DeathWatch(Outbox(notify, lambda message: log(f"dash_ext: {message}")))

    def look() -> float:
        began = time.thread_time()
        watch.look(library.entries())
        return time.thread_time() - began

    async def look_and_rest() -> None:
        await asyncio.sleep(await asyncio.to_thread(look) / _TIME_SHARE)

    PeriodicCallback(look_and_rest, deaths.LOOK_SECONDS * 1000).start()
