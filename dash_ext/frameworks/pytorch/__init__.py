"""The adapter for PyTorch."""

from collections.abc import Callable
from typing import Any

import torch

from dash_ext.frameworks.protocol import Framework, HostReader, Pending, Structure, Tensor
from dash_ext.frameworks.pytorch import (
    accelerator,
    holdings,
    models,
    optimizers,
    runtime,
    scalars,
    tensors,
)
from dash_ext.frameworks.pytorch.device_values import to_numpy
from dash_ext.records.columns import Array


class PyTorch(Framework):
    name = "torch"
    report = staticmethod(runtime.report)
    libraries = staticmethod(runtime.libraries)
    allocators = staticmethod(runtime.allocators)
    accelerators = staticmethod(runtime.accelerators)
    sort_of = staticmethod(holdings.sort_of)
    holding = staticmethod(holdings.holding)
    graphs = staticmethod(holdings.graphs)

    def tensor(self, value: object) -> Tensor | None:
        return tensors.describe(value) if isinstance(value, torch.Tensor) else None

    def members(self, value: object) -> list[tuple[str, object]] | None:
        if isinstance(value, torch.Tensor) and value.is_nested and not value.is_meta:
            return [(str(index), part) for index, part in enumerate(value.detach().unbind())]
        if isinstance(value, torch.nn.ParameterList | torch.nn.ParameterDict):
            return list(value.named_parameters())
        return None

    def scalar(self, value: object) -> float | Pending | None:
        return scalars.read(value) if isinstance(value, torch.Tensor) else None

    def host_reader(self, value: object) -> HostReader | None:
        return scalars.read_on_host if isinstance(value, torch.Tensor) and value.is_cpu else None

    def copy_from_device(self, value: object) -> Callable[[], Array | None] | None:
        if not isinstance(value, torch.Tensor) or value.is_cpu or not accelerator.is_native(value):
            return None
        if value.layout != torch.strided or value.is_complex() or value.is_quantized:
            return None
        if accelerator.is_capturing():
            raise ValueError("a tensor has no values while a CUDA graph is being captured")
        copy = accelerator.ArrivingTensor(value.detach())
        return lambda: to_numpy(copy.collect()) if copy.ready() else None

    def structure(self, model: object) -> Structure | None:
        return models.structure(model) if isinstance(model, torch.nn.Module) else None

    def optimizer_state(self, optimizer: Any) -> list[Tensor] | None:
        is_ours = isinstance(optimizer, torch.optim.Optimizer | optimizers.Optimizers)
        return optimizers.state(optimizer) if is_ours else None


ADAPTER = PyTorch()
