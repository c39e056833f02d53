"""The sums behind exponential moving averages, before they are debiased."""

import numpy as np

from dash_ext.records.columns import Array

# The share of the average that outlasts each new point. They are fixed so that all of them can be
# stored and sent with the points: a busy kernel or an exported page could not be asked for another.
WEIGHTS = (0.6, 0.9, 0.99, 0.999)

_WEIGHTS = np.array(WEIGHTS)
_BLOCK = 32
_AGES = np.arange(_BLOCK)[:, None] - np.arange(_BLOCK)
# [i, j, level]: what a block's point j adds to the average at its point i. Each row's sum is under
# 1, so no finite values can overflow.
_SHARES = (_AGES >= 0)[..., None] * (1 - _WEIGHTS) * _WEIGHTS ** np.abs(_AGES)[..., None]
_ALL_SHARES = _SHARES.transpose(1, 0, 2).reshape(_BLOCK, -1)
_LEFT = _WEIGHTS ** np.arange(1, _BLOCK + 1)[:, None]
# BLAS gives a larger product to several threads, which then spin on cores that training needs.
_MOST_MULTIPLICATIONS = 1 << 17
# Of a smaller power of e, a double holds so little that arithmetic on it is slow.
_LEAST_EXPONENT = -700


def left_after(points: Array) -> Array:
    """The share of a sum that outlasts so many points, with a last axis for the weights."""
    exponents = np.multiply.outer(points, np.log(_WEIGHTS))
    left: Array = np.zeros_like(exponents)
    np.exp(exponents, out=left, where=exponents > _LEAST_EXPONENT)
    return left


def _product(rows: Array, matrix: Array) -> Array:
    each = _MOST_MULTIPLICATIONS // matrix.size
    product = np.empty((len(rows), matrix.shape[1]))
    for at in range(0, len(rows), each):
        np.matmul(rows[at : at + each], matrix, out=product[at : at + each])
    return product


def sums_at(values: Array, lengths: Array, earlier: Array, curves: Array, places: Array) -> Array:
    """A row for each of `curves`, at that place among its values, and a column for each weight.

    `values` are finite, and are those of curves of these `lengths`, one after the other. `earlier`
    has a row for each curve. One matrix product gives each block's own sum, so only blocks need to
    be chained.
    """
    counts = -(-lengths // _BLOCK)
    firsts = counts.cumsum() - counts
    blocks = _padded(values, lengths, counts).reshape(-1, _BLOCK)
    depths = np.arange(len(blocks)) - firsts.repeat(counts)
    before = np.empty((len(WEIGHTS), len(blocks)))
    before[:, 1:] = _product(blocks, _SHARES[-1])[:-1].T
    before[:, firsts[counts > 0]] = earlier[counts > 0].T
    reach, left, longest = 1, _LEFT[-1][:, None], counts.max()
    # The weights' powers soon fall to zero, and then no older block counts.
    while reach < longest and left.any():
        before[:, reach:] += left * (depths[reach:] >= reach) * before[:, :-reach]
        reach, left = reach * 2, left * left
    places = places + _BLOCK * firsts[curves]
    block, offset = np.divmod(places, _BLOCK)
    if len(places) > len(blocks):
        own = _product(blocks, _ALL_SHARES).reshape(-1, len(WEIGHTS)).take(places, axis=0)
    else:
        own = (blocks[block][:, None] @ _SHARES[offset])[:, 0]
    sums: Array = own + _LEFT.take(offset, axis=0) * before.take(block, axis=1).T
    return sums


def _padded(values: Array, lengths: Array, blocks: Array) -> Array:
    padded = np.zeros(_BLOCK * blocks.sum())
    if (lengths == lengths[0]).all():
        padded.reshape(len(lengths), -1)[:, : lengths[0]] = values.reshape(len(lengths), -1)
    else:
        runs = np.column_stack([lengths, _BLOCK * blocks - lengths]).ravel()
        padded[np.tile([True, False], len(lengths)).repeat(runs)] = values
    return padded
