"""The adapter for JAX."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dash_ext import frameworks
from dash_ext.frameworks import flax_models, jax_values
from dash_ext.frameworks.protocol import (
    Allocation,
    Framework,
    Holding,
    Pending,
    Structure,
    Tensor,
    allocator_readings,
)
from dash_ext.records.columns import Array
from dash_ext.records.device import Device
from dash_ext.records.reports import Accelerator, FrameworkReport, Reading

_SETTINGS = ("jax_enable_x64", "jax_default_matmul_precision", "jax_default_prng_impl")


def _started_devices() -> list[Any]:
    """`jax.devices()` would start the backends, which claim most of each GPU."""
    from jax._src import xla_bridge

    return list(jax.local_devices()) if xla_bridge.backends_are_initialized() else []


@functools.cache
def _device_name(device: Any) -> str:
    return str(Device.parse(device))


def _accelerators() -> list[tuple[str, Any]]:
    return [(str(Device.parse(d)), d) for d in _started_devices() if d.platform != "cpu"]


class Jax(Framework):
    name = "jax"

    def report(self) -> FrameworkReport:
        settings = {name.removeprefix("jax_"): str(getattr(jax.config, name)) for name in _SETTINGS}
        backend = next((device.platform for device in _started_devices()), None)
        dtype = "float64" if settings["enable_x64"] == "True" else "float32"
        return FrameworkReport(self.name, jax.__version__, backend, dtype, settings)

    def tensor(self, value: object) -> Tensor | None:
        if isinstance(value, jax.Array | jax.ShapeDtypeStruct):
            return jax_values.describe(value)
        sparse = sys.modules.get("jax.experimental.sparse")
        is_sparse = sparse and isinstance(value, sparse.JAXSparse)
        return jax_values.describe_sparse(value) if is_sparse else None

    def members(self, value: object) -> list[tuple[str, object]] | None:
        """Registered pytree nodes. The built-in containers are left alone, to keep their order."""
        if isinstance(value, dict | list | tuple) or value is None or self.tensor(value):
            return None
        children = jax.tree_util.tree_flatten_with_path(value, lambda v: v is not value)[0]
        if len(children) == 1 and children[0][1] is value:
            return None
        return [(flax_models.key_name(path[0]), child) for path, child in children]

    def scalar(self, value: object) -> float | Pending | None:
        if isinstance(value, jax.core.Tracer):
            raise TypeError("a traced value has no number yet: log it outside jit and grad")
        array: Any = value if isinstance(value, jax.Array) else None
        if array is None or array.size != 1:
            return None
        if not jnp.issubdtype(array.dtype, jnp.number) and array.dtype != bool:
            return None
        if jnp.issubdtype(array.dtype, jnp.complexfloating):
            return None
        # A copy, because the user's next step may donate the buffer.
        ready = array.is_ready() and all(d.platform == "cpu" for d in array.devices())
        return float(array.item()) if ready else _PendingArray(jnp.copy(array))

    def copy_from_device(self, value: object) -> Callable[[], Array | None] | None:
        if not isinstance(value, jax.Array) or isinstance(value, jax.core.Tracer):
            return None
        array: Any = value
        if all(device.platform == "cpu" for device in array.devices()):
            return None
        copy: Any = jnp.copy(array)
        return lambda: np.asarray(copy) if copy.is_ready() else None

    def structure(self, model: object) -> Structure | None:
        return flax_models.structure(model)

    def optimizer_state(self, optimizer: object) -> list[Tensor] | None:
        state = getattr(optimizer, "opt_state", None)
        if state is None:
            return None
        return list(filter(None, map(frameworks.as_tensor, jax.tree_util.tree_leaves(state))))

    def sort_of(self, kind: type) -> str | None:
        from jax._src.array import ArrayImpl

        return "tensor" if kind is ArrayImpl else None

    def holding(self, tensor: Any) -> Holding:
        if tensor.is_deleted():
            return Holding([])
        # Asking for a buffer's address would wait until it has been computed.
        each = math.prod(tensor.sharding.shard_shape(tensor.shape)) * tensor.dtype.itemsize
        devices = tensor.sharding.addressable_devices
        return Holding([Allocation(_device_name(device), id(tensor), each) for device in devices])

    def allocators(self) -> list[Reading]:
        readings = []
        for name, device in _accelerators():
            stats = device.memory_stats() or {}
            readings += allocator_readings(
                name,
                "jax",
                allocated=stats.get("bytes_in_use"),
                reserved=stats.get("pool_bytes"),
                peak=stats.get("peak_bytes_in_use"),
            )
        return readings

    def accelerators(self) -> list[Accelerator]:
        return [Accelerator(name, d.device_kind, matched_by="jax") for name, d in _accelerators()]


class _PendingArray:
    def __init__(self, array: Any) -> None:
        self._array = array

    def poll(self) -> float | None:
        return float(self._array.item()) if self._array.is_ready() else None


ADAPTER = Jax()
