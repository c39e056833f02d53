"""Attention masks that leave a query no key."""

import math
from collections.abc import Iterator
from typing import Any

import torch

from dash_ext.frameworks import locations
from dash_ext.frameworks.pytorch.accelerator import unseen
from dash_ext.frameworks.pytorch.models import walk
from dash_ext.frameworks.pytorch.training.autograd import graph
from dash_ext.frameworks.pytorch.training.checks.pending import PendingFacts, copy_of, is_readable
from dash_ext.frameworks.pytorch.training.checks.wiring import nodes
from dash_ext.records.columns import Array
from dash_ext.records.evidence.checks import Fact
from dash_ext.records.evidence.numbers import MaskedRows

_MOST_NODES = 2000


def check_masks(path: str, arguments: dict[str, Any], facts: PendingFacts) -> None:
    """For a call of `MultiheadAttention`, with the arguments of `Module.__call__`."""
    args, kwargs = arguments.get("args", ()), arguments.get("kwargs", {})
    padding = args[3] if len(args) > 3 else kwargs.get("key_padding_mask")
    given = {"key_padding_mask": padding, "attn_mask": kwargs.get("attn_mask")}
    masks = {name: mask for name, mask in given.items() if is_readable(mask)}
    if not masks:
        return
    with unseen():
        hidden = [one if one.dtype == torch.bool else one == -math.inf for one in masks.values()]
        shares = [one.all(-1).float().mean() for one in hidden]
        if len(hidden) == 2 and hidden[0].ndim == hidden[1].ndim == 2:
            # With padding on the left, a causal mask leaves the first queries only padding.
            shares.append((hidden[0][:8, None] | hidden[1][:64]).all(-1).float().mean())
    names, location = [*masks, " and ".join(masks)], locations.innermost(locations.calls(1))

    def conclude(arrived: Array) -> Iterator[Fact]:
        found = ((name, float(share)) for name, share in zip(names, arrived, strict=False) if share)
        for name, share in list(found)[:1]:
            yield MaskedRows(subject=path, location=location, argument=name, share=share)

    facts.when_arrived([copy_of(torch.stack(shares))], conclude)


def check_masked_softmax(loss: Any, model: Any, facts: PendingFacts) -> bool:
    """For attention that is written out, whose NaN the loss may ignore. Returns if there is any."""
    softmaxes = (
        one for one in graph.nodes([loss.grad_fn], _MOST_NODES) if nodes.name(one) == "Softmax"
    )
    past = nodes.KEEPING | {"Div", "Mul"}
    masked = [
        one
        for one in softmaxes
        if nodes.name(nodes.source(nodes.makers(one)[0], past)) in ("MaskedFill", "Where")
    ]
    first = min(masked, key=lambda one: one._sequence_nr(), default=None)
    if first is None or not is_readable(weights := dict(graph.saved(first)).get("result")):
        return False
    assert weights is not None
    with unseen():
        rows = weights.detach().select(nodes.axis(first), 0).isnan().float().mean()
        # A NaN that reaches the loss is traced, and may have any cause.
        share = copy_of(rows * loss.detach().isfinite().all().to(rows.device))
    # The model may be gone by the time that the share has arrived.
    subject, calls = next(_maskings(model), (type(model).__name__, locations.calls()))

    def conclude(arrived: Array) -> Iterator[Fact]:
        if arrived > 0:
            location = locations.innermost(calls)
            yield MaskedRows(subject=subject, location=location, argument="", share=float(arrived))

    facts.when_arrived([share], conclude)
    return True


def _maskings(model: Any) -> Iterator[tuple[str, list[locations.Call]]]:
    """Where the user's own layers apply a mask."""
    for path, layer in walk(model):
        if code := locations.users_method(layer, "forward"):
            for call in locations.mentions(code, ("masked_fill", "masked_fill_", "where")):
                yield path or type(model).__name__, [call]
