"""All that differs between accelerators: how values and times come back without a wait.

A device runs its work in the order in which it was queued, and later than the host queued it. A
copy to the host is such work. To see that one has landed we look at the host's memory, not at the
device: asking CUDA from another thread can break a graph capture, and asking MPS can crash.
"""

import contextlib
import math
import os
import struct
import time
import weakref
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from dash_ext.frameworks.pytorch import internals

# A lazy device, such as XLA's, would compile a new graph for each look.
_EAGER = frozenset({"cpu", "cuda", "xpu", "mps"})
# Without pinned memory, a copy from these makes the host wait.
_PINNING = frozenset({"cuda", "xpu"})
# MPS waits for the device to compare two events, and XPU times them only in some builds.
_UNTIMED = frozenset({"cpu", "mps", "xpu"})

# As a float64, and in its first half as a float32, a NaN that no arithmetic produces.
_EMPTY = 0x7FF4_DA5E_7FA4_DA5E
_FORMATS = {torch.float64: "<d", torch.float32: "<f", torch.int64: "<q"}
_SLOTS_AT_A_TIME = 1024
# About 30 µs of them. A device that keeps up with the host has delivered a number by then.
_GLANCES = 400
_LONGEST_WAIT = 120.0

# Our events and pinned copies. Freeing one calls CUDA, which aborts a forked child, such as a data
# loader's worker. So a child keeps all that it has inherited.
_using_cuda: "weakref.WeakSet[Any]" = weakref.WeakSet()
_inherited: list[list[Any]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _inherited.append(list(_using_cuda)), after_in_parent=_inherited.pop
    )


def _is_added_backend(device: Any) -> bool:
    """One that a library has added to torch. Its tensors may all be of a subclass."""
    return bool(device.type == internals.added_backend())


def is_eager(device: Any) -> bool:
    return device.type in _EAGER or _is_added_backend(device)


def has_own_dispatch(kind: Any) -> bool:
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def is_native(tensor: Any) -> bool:
    """Whether it is the kind of tensor that its device computes with, and wraps no others."""
    if not has_own_dispatch(type(tensor)):
        return is_eager(tensor.device)
    is_wrapper = hasattr(tensor, "__tensor_flatten__") or hasattr(tensor, "fake_mode")
    return not is_wrapper and _is_added_backend(tensor.device)


def is_capturing() -> bool:
    """While a CUDA graph is captured, work is only noted, and would run again at each replay."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def autocast_dtype(kind: str) -> Any:
    """None while autocast is off for that type of device."""
    if hasattr(torch, "get_autocast_dtype"):
        return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
    # Torch 2.3 has a pair of functions for each.
    if kind == "cpu":
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """Keeps our operations from autograd, and from modes that count or cache the user's."""
    hidden = internals.without_dispatch_modes if internals.dispatch_modes() else torch.no_grad
    with torch.no_grad(), internals.without_function_modes(), hidden():
        yield


class _Slot:
    """Eight bytes of the host's memory. Freeing pinned memory calls CUDA, so slots are reused."""

    def __init__(self, slab: dict[Any, Any], memory: memoryview, position: int) -> None:
        self.bits = memory[position : position + 1]
        self._slab, self._position = slab, position
        self._cells: dict[Any, Any] = {}

    def cell(self, dtype: Any) -> Any:
        if dtype not in self._cells:
            with torch.inference_mode(False):
                self._cells[dtype] = self._slab[dtype][self._position, 0]
        return self._cells[dtype]


# By the type of device.
_free: defaultdict[str, deque[_Slot]] = defaultdict(deque)
_slabs: list[Any] = []
# What is on its way, each with the memory that it is copied to. MPS does not keep that alive.
_in_flight: deque[tuple["ArrivingNumber", Any]] = deque()


def _take_slot(kind: str) -> _Slot:
    while True:
        try:
            return _free[kind].pop()
        except IndexError:
            # Made outside inference mode, where they could not be written to afterwards.
            with torch.inference_mode(False):
                size, pinned = (_SLOTS_AT_A_TIME, 1), kind in _PINNING
                bits = torch.empty(size, dtype=torch.int64, device="cpu", pin_memory=pinned)
                slab = {dtype: bits.view(dtype) for dtype in _FORMATS}
            _slabs.append(bits)
            memory = bits.numpy().data.cast("B").cast("q")
            _free[kind].extend(_Slot(slab, memory, n) for n in range(_SLOTS_AT_A_TIME))


class ArrivingNumber:
    """A tensor's one value as it is now, on its way to the host. Any thread may `poll`."""

    def __init__(self, tensor: Any) -> None:
        # MPS has no float64, and a float32 would round a count.
        dtype = tensor.dtype if tensor.is_floating_point() else torch.int64
        dtype = dtype if dtype in _FORMATS else torch.float32
        self._device, self._format = tensor.device, _FORMATS[dtype]
        self._value: float | None = None
        self._slot = _take_slot(self._device.type)
        self._slot.bits[0] = _EMPTY
        self._holds_slot = True
        value = tensor.detach() if tensor.requires_grad else tensor
        value = value.reshape(()) if value.ndim else value
        self._slot.cell(dtype).copy_(value.to(dtype), non_blocking=True)

    def poll(self) -> float | None:
        if self._value is None and self._slot.bits[0] != _EMPTY:
            self._value = float(struct.unpack_from(self._format, self._slot.bits)[0])
            # Of two threads that get here, only one gives it back.
            if vars(self).pop("_holds_slot", False):
                _free[self._device.type].append(self._slot)
        return self._value

    def glance(self) -> float | None:
        """The value if the device is keeping up with the host, and else None."""
        bits = self._slot.bits
        for _ in range(_GLANCES if self._value is None else 0):
            if bits[0] != _EMPTY:
                break
        if self.poll() is None:
            _keep_until_landed(self, None)
        return self._value

    def ready(self) -> bool:
        return self.poll() is not None

    def collect(self) -> float:
        if not self.ready():
            # This raises if the device has failed. The copy may be in another of its streams.
            with unseen():
                torch.zeros((), device=self._device).item()
        deadline = time.monotonic() + _LONGEST_WAIT
        while (value := self.poll()) is None:
            if time.monotonic() > deadline:
                raise TimeoutError("a value did not arrive from its device")
            time.sleep(0.001)
        return value


def _keep_until_landed(number: ArrivingNumber, memory: Any) -> None:
    while _in_flight and not _inherited and _in_flight[0][0].ready():
        _in_flight.popleft()
    _in_flight.append((number, memory))


class ArrivingTensor:
    """A copy of a tensor on its way to the host. One value follows it, to show that it is there."""

    def __init__(self, tensor: Any) -> None:
        with unseen():
            self._copy = tensor.to("cpu", non_blocking=True, copy=True)
            self._after = None if tensor.is_cpu else ArrivingNumber(tensor.new_zeros(()))
        if self._after is not None:
            _using_cuda.add(self)
            _keep_until_landed(self._after, self._copy)

    def ready(self) -> bool:
        return self._after is None or self._after.ready()

    def collect(self) -> Any:
        if self._after is not None:
            self._after.collect()
        return self._copy


def largest_magnitudes(tensors: list[Any]) -> list[Any]:
    """Of tensors with one device and dtype. NaN for one that has any."""
    largest = list(internals.norms(tensors, math.inf))
    if tensors[0].device.type != "mps":
        return largest
    # Its maximum has not always passed a NaN on.
    pairs = zip(largest, tensors, strict=True)
    return [one.masked_fill(tensor.isnan().any(), math.nan) for one, tensor in pairs]


def mark(device: Any) -> Any:
    """The moment at which the device gets through what is queued. None if it has no clock."""
    module = None if device is None or device.type in _UNTIMED else vars(torch).get(device.type)
    if module is None or not hasattr(module, "Event") or _inherited or is_capturing():
        return None
    _using_cuda.add(event := module.Event(enable_timing=True))
    event.record(module.current_stream(device))
    return event


@dataclass(frozen=True)
class DeviceTime:
    """Seconds by a device's own clock: a sum of the spans between marks, and of known seconds."""

    # Each with the sign that it has in the sum.
    spans: tuple[tuple[Any, Any, int], ...] = ()
    seconds: float = 0.0

    @staticmethod
    def between(first: Any, last: Any) -> "DeviceTime":
        return DeviceTime(() if first is None or last is None else ((first, last, 1),))

    def __add__(self, other: "DeviceTime | float") -> "DeviceTime":
        other = other if isinstance(other, DeviceTime) else DeviceTime((), other)
        return DeviceTime(self.spans + other.spans, self.seconds + other.seconds)

    __radd__ = __add__

    def __neg__(self) -> "DeviceTime":
        return DeviceTime(tuple((a, b, -sign) for a, b, sign in self.spans), -self.seconds)

    def ready(self) -> bool:
        return all(last.query() and first.query() for first, last, _ in reversed(self.spans))

    def collect(self) -> float:
        if not self.ready():
            for first, last, _ in self.spans:
                first.synchronize()
                last.synchronize()
        measured = sum(sign * first.elapsed_time(last) for first, last, sign in self.spans)
        return max(0.0, float(self.seconds + measured / 1e3))
