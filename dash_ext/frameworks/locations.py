"""Finding the line of the user's code that something happened at, from the code's instructions."""

import dis
import functools
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Collection, Iterable
from types import CodeType, FrameType, TracebackType
from typing import NamedTuple

from dash_ext.frameworks.variables import is_users_file
from dash_ext.records.location import CodeFrame, Location

_CELLS = ("<ipython-input", "<timed ")
# A tensor subclass or a mode, such as a default device, passes each operation through these.
PASSING_ON = frozenset({"__torch_function__", "__torch_dispatch__", "handle_torch_function"})


class Call(NamedTuple):
    """Where a frame stood. It keeps none of the frame's variables alive."""

    code: CodeType
    offset: int
    line: int


class CellLocator:
    # Set while a kernel has the extension. It knows which cell a file name of IPython's stands for.
    locate: Callable[[str, int], Location | None] | None = None


def is_users(file: str) -> bool:
    """Code that was made from text, and is no cell, has no line to show."""
    return file.startswith(_CELLS) if file.startswith("<") else is_users_file(file)


def _is_own(code: CodeType) -> bool:
    return is_users(code.co_filename) and code.co_name not in PASSING_ON


def users_method(owner: object, name: str) -> CodeType | None:
    """Its code, if the user wrote it."""
    method = inspect.getattr_static(type(owner), name, None)
    is_own = inspect.isfunction(method) and is_users(method.__code__.co_filename)
    return method.__code__ if method and is_own else None


def calls(most: int = 16) -> list[Call]:
    """The user's frames in this thread, innermost first."""
    found: list[Call] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and len(found) < most:
        if _is_own(frame.f_code):
            found.append(Call(frame.f_code, frame.f_lasti, frame.f_lineno))
        frame = frame.f_back
    return found


def locate(file: str, line: int) -> Location | None:
    in_cell = CellLocator.locate(file, line) if CellLocator.locate else None
    return in_cell or (
        None if file.startswith("<") else Location(os.path.abspath(file), None, line)
    )


def raised_in(trace: TracebackType | None, most: int = 32) -> list[CodeFrame]:
    """The user's frames, innermost first. Without a traceback, those of this thread."""
    passed = list(traceback.walk_tb(trace))[::-1]
    # An exception that a `with` block sees has yet to pass through the callers.
    # Not this frame, which would then hold itself, and all its callers' variables.
    caller = trace.tb_frame.f_back if trace else sys._getframe(1)
    found: list[CodeFrame] = []
    for frame, line in (*passed, *(traceback.walk_stack(caller) if caller else ())):
        code = frame.f_code
        if (
            _is_own(code)
            and line
            and len(found) < most
            and (place := locate(code.co_filename, line))
        ):
            found.append(CodeFrame(place, code.co_name))
    return found


def innermost(stack: Iterable[Call]) -> Location | None:
    return next((locate(call.code.co_filename, call.line) for call in stack), None)


@functools.lru_cache(maxsize=64)
def _names(code: CodeType, file: str) -> list[tuple[str, Call]]:
    """Equal code in two files would otherwise share an entry."""
    starts, line, found = dict(dis.findlinestarts(code)), 0, []
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        if instruction.opname.startswith("LOAD_") and "CONST" not in instruction.opname:
            names = instruction.argval
            call = Call(code, instruction.offset, line)
            found += [(name, call) for name in (names if type(names) is tuple else [names])]
    return found


def mentions(code: CodeType, names: Collection[str]) -> list[Call]:
    """Where it reads a variable or an attribute with one of these names."""
    return [call for name, call in _names(code, code.co_filename) if name in names]


def nearest_mention(
    stack: Iterable[Call], names: Collection[str], *, later: bool = False
) -> Location | None:
    """In the innermost frame that has one: the last that has run, or else the next to run."""
    for call in stack:
        found = mentions(call.code, names)
        before = [one for one in found if one.offset <= call.offset][-1:]
        after = [one for one in found if one.offset > call.offset][:1]
        if found:
            return innermost(after + before if later else before + after)
    return None
