"""Flax's forms of a model: NNX modules and states, and Linen's variables."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax

from dash_ext import frameworks
from dash_ext.frameworks.protocol import Structure


def key_name(key: Any) -> str:
    return str(next((getattr(key, a) for a in ("key", "name", "idx") if hasattr(key, a)), key))


def structure(model: Any) -> Structure | None:
    nnx, linen = (sys.modules.get(f"flax.{name}") for name in ("nnx", "linen"))
    class_name = type(model).__name__
    if nnx is not None and isinstance(model, nnx.Module | nnx.State):
        return _nnx_structure(nnx, model)
    if linen is not None and isinstance(model, linen.Module):
        if model.scope is None:
            raise TypeError(
                "a Linen module holds no parameters: pass its variables, or module.bind(variables)"
            )
        return _collections(class_name, model.variables)
    if isinstance(model, Mapping) and isinstance(model.get("params"), Mapping):
        return _collections(class_name, model)
    if hasattr(model, "opt_state") and hasattr(model, "params"):
        return _collections(class_name, {"params": model.params})
    return None


def _collections(class_name: str, variables: Mapping[str, Any]) -> Structure:
    """`params` are the parameters, and every other collection is state."""
    parameters, buffers = [], []
    for path, leaf in jax.tree_util.tree_flatten_with_path(dict(variables))[0]:
        if (tensor := frameworks.as_tensor(leaf)) is None:
            continue
        # Boxed variables, such as partitioned ones, end in an attribute called `value`.
        boxed = getattr(path[-1], "name", None) == "value"
        collection, *names = map(key_name, path[:-1] if boxed else path)
        if collection == "params":
            parameters.append((".".join(names), tensor))
        else:
            buffers.append((".".join([collection, *names]), tensor))
    layers = {name.rpartition(".")[0] for name, _ in parameters}
    return Structure(class_name, "arrays", parameters, {}, len(layers), buffers)


def _walk(nnx: Any, node: Any, path: str, inside: frozenset[int]) -> Iterator[tuple[str, Any]]:
    """Every module and variable, under each of its names."""
    if id(node) in inside:
        return
    children: Mapping[Any, Any] = {}
    if isinstance(node, nnx.Variable):
        yield path, node
    elif isinstance(node, Mapping):
        children = node
    elif isinstance(node, Sequence) and not isinstance(node, str):
        children = dict(enumerate(node))
    elif isinstance(node, nnx.Module):
        yield path, node
        children = vars(node)
    for key, child in children.items():
        yield from _walk(nnx, child, f"{path}.{key}".lstrip("."), inside | {id(node)})


def _nnx_structure(nnx: Any, model: Any) -> Structure:
    nodes = dict(_walk(nnx, model, "", frozenset()))
    modules = {path: node for path, node in nodes.items() if not isinstance(node, nnx.Variable)}
    parameters, buffers = [], []
    for path in (path for path in nodes if path not in modules):
        variable = nodes[path]
        for tensor in filter(None, map(frameworks.as_tensor, jax.tree_util.tree_leaves(variable))):
            # A variable under two names is one object; two may hold one constant array.
            named = (path, replace(tensor, identity=id(variable)))
            if isinstance(variable, nnx.Param):
                parameters.append(named)
            else:
                buffers.append(named)
    owners = {path.rpartition(".")[0] for path, _ in parameters}
    parents = {
        ".".join(p.split(".")[:n]) for p in filter(None, modules) for n in range(p.count(".") + 1)
    }
    layers = {id(node) for path, node in modules.items() if path in owners or path not in parents}
    scopes = {path: type(node).__name__ for path, node in modules.items()}
    framework = "flax" if modules else "arrays"
    return Structure(
        type(model).__name__, framework, parameters, scopes, len(layers or owners), buffers
    )
