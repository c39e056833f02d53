"""Media of an accelerator's tensors. The tests' own fixture fails if we wait for the device."""

import io
import json

import numpy as np
import PIL.Image
import pytest
import torch

import dash_ext

pytestmark = pytest.mark.every_device


def test_tensors_are_recorded_as_they_were_at_the_call():
    with dash_ext.start() as session:
        x, true = torch.full((3, 2, 5), 0.2), torch.tensor([0, 1, 1])
        values = {"x": dash_ext.Image(x), "c": dash_ext.Confusion(true, torch.eye(3)[:, :2])}
        session.log(values | {"a": dash_ext.Audio(x[0, 0])}, step=4)
        x.zero_()
        # A device gets through its work when its user waits for it.
        assert x.sum().item() == 0
    picture, matrix, clip = dash_ext.open(session.path).media()["data"].to_pylist()
    assert np.asarray(PIL.Image.open(io.BytesIO(picture))).tolist() == [[[51] * 3] * 5] * 2
    assert json.loads(matrix)["counts"] == [[1, 0], [1, 1]]
    assert np.frombuffer(clip[-10:], "<i2").tolist() == [6553] * 5
