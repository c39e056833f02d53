"""Wrapping a function or a class so that Ray still sees its name, signature and kind.

Ray pickles the wrappers by value, so they hold no state and reach it through `worker`.
"""

import functools
import inspect
import types
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any

from dash_ext.integrations._ray import worker

Function = Callable[..., Any]


def _within(scope: Callable[[], AbstractContextManager[None]], function: Function) -> Function:
    def plain(*arguments: Any, **named: Any) -> Any:
        with scope():
            return function(*arguments, **named)

    def generator(*arguments: Any, **named: Any) -> Generator[Any, Any, Any]:
        with scope():
            return (yield from function(*arguments, **named))

    async def coroutine(*arguments: Any, **named: Any) -> Any:
        with scope():
            return await function(*arguments, **named)

    async def async_generator(*arguments: Any, **named: Any) -> AsyncIterator[Any]:
        with scope():
            async for item in function(*arguments, **named):
                yield item

    kinds: dict[Callable[[object], bool], Function] = {
        inspect.isgeneratorfunction: generator,
        inspect.iscoroutinefunction: coroutine,
        inspect.isasyncgenfunction: async_generator,
    }
    wrapper = next((one for fits, one in kinds.items() if fits(function)), plain)
    return functools.wraps(function)(wrapper)


def recorded_function(function: Function) -> Function:
    name = getattr(function, "__name__", "task")
    return _within(functools.partial(worker.recording, name), function)


def recorded_class(base: type[Any]) -> type[Any]:
    """A subclass, since Ray would send an importable class by its name, without our changes."""
    name = base.__name__

    def __init__(self: Any, *arguments: Any, **named: Any) -> None:
        entered = worker.enter_actor(name)
        try:
            base.__init__(self, *arguments, **named)
        except BaseException as error:
            if entered:
                worker.leave_actor(error)
            raise
        worker.flush()

    def __ray_shutdown__(self: Any) -> None:
        try:
            if hasattr(base, "__ray_shutdown__"):
                base.__ray_shutdown__(self)
        finally:
            worker.leave_actor(None)

    members = {key: inspect.getattr_static(base, key) for key in dir(base)}
    methods = {
        key: _within(worker.flushing, member)
        for key, member in members.items()
        if inspect.isfunction(member) and (key == "__call__" or not key.startswith("_"))
    }
    if inspect.isfunction(base.__init__):
        functools.update_wrapper(__init__, base.__init__)
    labels = {key: getattr(base, key) for key in ("__module__", "__qualname__", "__doc__")}
    ours = {"__init__": __init__, "__ray_shutdown__": __ray_shutdown__}
    return types.new_class(
        name, (base,), exec_body=lambda body: body.update(methods | labels | ours)
    )
