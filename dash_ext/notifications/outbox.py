"""Sending messages, on a thread for each address, so that nobody waits for a receiver."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dash_ext.capture import addresses

# So many messages go out at once, and then one more for each of these stretches. What comes
# between is sent together.
BURST, SPACING_SECONDS = 10, 60.0
_MOST_HELD = 20
# As Apprise names them.
Kind = Literal["success", "warning", "failure"]


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    kind: Kind
    # Called once an attempt to send it is over.
    done: Callable[[], None] = lambda: None


class Outbox:
    def __init__(self, targets: Sequence[str], report: Callable[[str], None]) -> None:
        """`report` is told once of each address that fails."""
        self.addresses = tuple(targets)
        self._senders = [_AddressSender(one, n, report) for n, one in enumerate(targets, 1)]

    def send(self, message: Message) -> None:
        for sender in self._senders:
            sender.messages.put(message)

    def close(self, deadline: float) -> None:
        """Send what is held back, and wait for that until `deadline`, by `time.monotonic`."""
        for sender in self._senders:
            sender.messages.put(None)
        for sender in self._senders:
            sender.thread.join(max(0.0, deadline - time.monotonic()))
            if sender.thread.is_alive() and sender.is_sending:
                sender.failed("did not answer in time")


class _AddressSender:
    def __init__(self, address: str, number: int, report: Callable[[str], None]) -> None:
        self.messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.is_sending = False
        self._address, self._number, self._report = address, number, report
        self._name = f"address {number}"
        self._has_failed = self._is_closed = False
        self._held: deque[Message] = deque(maxlen=_MOST_HELD)
        self._left_out = 0
        self.thread = threading.Thread(target=self._run, name="dash_ext-notify", daemon=True)
        self.thread.start()

    def failed(self, cause: str) -> None:
        if not self._has_failed:
            self._has_failed = True
            self._report(
                f"a notification was not delivered: {self._name} {cause}. Training goes on."
            )

    def _run(self) -> None:
        receiver = None
        try:
            receiver = addresses.receiver(self._address, self._number)
            self._name += f" ({receiver[0].service_name})"
        except ValueError as error:
            self._has_failed = True
            self._report(f"no notification will be sent: {error}.")
        # The time from which the whole burst is available again.
        rested = 0.0
        while not (self._is_closed and not self._held):
            wait = rested - (BURST - 1) * SPACING_SECONDS - time.monotonic()
            if not self._held or (wait > 0 and not self._is_closed):
                self._take(wait if self._held else None)
                continue
            # The last of a burst takes along all that has come by now.
            is_last = wait + SPACING_SECONDS > 0
            while is_last and not self.messages.empty():
                self._take(None)
            rested = max(rested, time.monotonic()) + SPACING_SECONDS
            self._deliver(receiver, [self._held.popleft() for _ in range(len(self._held))])

    def _take(self, seconds: float | None) -> None:
        try:
            message = self.messages.get(timeout=seconds)
        except queue.Empty:
            return
        self._is_closed |= message is None
        if message is not None:
            self._left_out += len(self._held) == _MOST_HELD
            self._held.append(message)

    @addresses.unlogged()
    def _deliver(self, receiver: Any, messages: list[Message]) -> None:
        last, count, self._left_out = messages[-1], len(messages) + self._left_out, 0
        title, body = last.title, last.body
        if count > 1:
            title = f"{last.title} (and {count - 1:,} more)"
            body = "\n\n".join(f"{one.title}\n{one.body}" for one in reversed(messages))
        self.is_sending = True
        try:
            if receiver and not receiver.notify(body, title, last.kind, body_format="text"):
                self.failed("refused it, or could not be reached")
        except Exception as error:  # noqa: BLE001 - its words may quote the address
            self.failed(f"raised {type(error).__name__}")
        self.is_sending = False
        for message in messages:
            message.done()
