"""What an exception says of how a run ended."""

import dis
import sys
from types import FrameType
from typing import NamedTuple

from dash_ext.capture.faults import Faults
from dash_ext.frameworks.locations import raised_in
from dash_ext.records.location import CodeFrame
from dash_ext.records.secrets.exceptions import exception_message
from dash_ext.records.status import Status
from dash_ext.store.files.liveness import status_of_exit

# By the names of their classes, so that no library has to be imported. Optuna prunes a trial with
# the first, and Lightning answers SIGTERM with the last.
_EARLY_STOPS = frozenset({"TrialPruned", "GeneratorExit"})
_INTERRUPTIONS = frozenset({"KeyboardInterrupt", "CancelledError", "BdbQuit", "SIGTERMException"})

_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs})
_NO_NEXT = ("RERAISE", "RAISE_VARARGS", "RETURN_", "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE")


class Ending(NamedTuple):
    status: Status = Status.FINISHED
    # The class and the message of the exception that caused it.
    kind: str | None = None
    message: str = ""
    frames: tuple[CodeFrame, ...] = ()

    @property
    def exception(self) -> str | None:
        return f"{self.kind}: {self.message}" if self.message else self.kind


def _is_one_of(error: BaseException | None, names: frozenset[str]) -> bool:
    return any(kind.__name__ in names for kind in type(error).__mro__)


def ending_of(error: BaseException | None, faults: Faults, *, is_rank: bool) -> Ending:
    if error is None or _is_one_of(error, _EARLY_STOPS):
        return Ending()
    status = Status.FAILED
    if isinstance(error, SystemExit) and not _is_one_of(error, _INTERRUPTIONS):
        cause, code = error.__context__, error.code
        status = status_of_exit(code if isinstance(code, int) else int(code is not None))
        # Lightning and Click answer Ctrl-C with an exit, and a launcher's wrapper any exception.
        if cause and (_is_one_of(cause, _INTERRUPTIONS) or (is_rank and status == Status.FAILED)):
            error = cause
        elif status == Status.FINISHED:
            return Ending()
    message, frames = "", []
    with faults.guard("recording an exception"):
        message, frames = exception_message(error), raised_in(error.__traceback__)
    status = Status.INTERRUPTED if _is_one_of(error, _INTERRUPTIONS) else status
    return Ending(status, type(error).__name__, message, tuple(frames))


def error_on_its_way() -> BaseException | None:
    """The exception that a `finally` block or the like is passing on, or Ctrl-C however it is
    handled. One that the program has caught for good did not end the run.
    """
    error = sys.exc_info()[1]
    if error is None or error.__traceback__ is None or _is_one_of(error, _INTERRUPTIONS):
        return error
    return None if _may_go_on(error.__traceback__.tb_frame) else error


def _may_go_on(frame: FrameType) -> bool:
    """Whether the handler that the frame is in has a way out other than raising.

    Only the bytecode tells `except` from `finally`: every such way leads through POP_EXCEPT.
    """
    code = list(dis.get_instructions(frame.f_code))
    positions = {instruction.offset: position for position, instruction in enumerate(code)}
    here = max(position for offset, position in positions.items() if offset <= frame.f_lasti)
    # A context manager's exit, awaited or not. It could swallow the exception, and few do.
    if any(one.opname == "WITH_EXCEPT_START" for one in code[max(0, here - 4) : here + 1]):
        return False
    pending, seen = [here], set()
    while pending:
        if (position := pending.pop()) in seen:
            continue
        seen.add(position)
        instruction = code[position]
        if instruction.opname == "POP_EXCEPT":
            return True
        if instruction.opcode in _JUMPS and not instruction.opname.startswith("SETUP_"):
            pending.append(positions[instruction.argval])
        if not instruction.opname.startswith(_NO_NEXT) and position + 1 < len(code):
            pending.append(position + 1)
    return False
