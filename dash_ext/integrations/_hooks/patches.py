"""Listening to a library's calls, which keep their arguments, results and exceptions."""

import functools
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar, cast

from dash_ext.capture.faults import Faults
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.frameworks.replacements import Replacements

Listener = Callable[..., None]
Method = TypeVar("Method", bound=Listener)


class Patches(Replacements):
    """What has been changed in one library."""

    def __init__(self, library: str) -> None:
        super().__init__()
        self._activity = f"recording {library}"
        self._faults = Faults()

    def listen(
        self,
        owner: Any,
        name: str,
        *,
        before: Listener | None = None,
        after: Listener | None = None,
    ) -> None:
        """`before` gets a call's arguments. `after` gets its result and then the arguments."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def listening(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if before is not None:
                self.tell(before, args, kwargs)
            result = original(*args, **kwargs)
            if after is not None:
                self.tell(after, (result, *args), kwargs)
            return result

        self.make(owner, name, listening)

    def tell(self, listener: Listener, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self.is_active:
            try:
                listener(*args, **kwargs)
            except Exception as error:  # noqa: BLE001
                self.failed(error)

    def failed(self, error: Exception) -> None:
        recorder = lifecycle.open_recorder()
        (self._faults if recorder is None else recorder.faults).failed(self._activity, error)


def guarded(library: str) -> Callable[[Method], Method]:
    """For a method of our callbacks, so that a fault in it does not raise into the library."""
    faults = Patches(library)

    def guard(method: Method) -> Method:
        @functools.wraps(method)
        def guarded_method(*args: Any, **kwargs: Any) -> None:
            faults.tell(method, args, kwargs)

        return cast(Method, guarded_method)

    return guard


def calling_frames() -> Iterator[tuple[str, FrameType]]:
    """This thread's frames other than ours, innermost first, each with its module's name."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith("dash_ext."):
            yield module, frame
        frame = frame.f_back
