"""Holding the answers from summaries against those from rows."""

from unittest import mock

import numpy as np

from dash_ext.store.files import checksummed_ipc


def counting_rows(ask):
    """The answer, and how many rows were decoded for it."""
    decode, rows = checksummed_ipc.decode, []

    def counted(messages):
        rows.append(len(table := decode(messages)))
        return table

    with mock.patch.object(checksummed_ipc, "decode", counted):
        return ask(), sum(rows)


def assert_same(found, wanted, path=""):
    is_point = path.endswith(("step", "time", "value")) and ".across" not in path
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys(), path
        for key in wanted:
            assert_same(found[key], wanted[key], f"{path}.{key}")
    elif isinstance(wanted, list | tuple):
        assert len(found) == len(wanted), path
        for number, pair in enumerate(zip(found, wanted, strict=True)):
            assert_same(*pair, f"{path}[{number}]")
    elif isinstance(wanted, np.ndarray | float) and not is_point:
        # Averages are stored in single precision, and sums are added in another order.
        size = np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max(initial=0)
        np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-6 * size, err_msg=path)
    else:
        np.testing.assert_array_equal(found, wanted, err_msg=path)
