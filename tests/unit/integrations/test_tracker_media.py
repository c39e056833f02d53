"""Pictures, text and figures that a program sends to another tracker, or has left in its files."""

import json

import lightning
import numpy as np
import plotly.graph_objects as go
import pytest
import tensorboardX
import torch
import wandb
from lightning.pytorch.loggers import WandbLogger
from matplotlib.figure import Figure
from torch.utils.tensorboard import SummaryWriter

import dash_ext
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.integrations.lightning import DashLogger
from tests.support.importing import run_import
from tests.support.made_up.media import TEXT, decoded, pixels
from tests.support.training import data
from tests.unit.integrations.sessions import record_everything
from tests.unit.integrations.test_trackers import _wandb_stays_here  # noqa: F401

RGB = pixels(0)[0]


def media(session=-1):
    lifecycle.finish()
    rows = dash_ext.open(dash_ext.sessions()["path"][session].as_py()).media().to_pylist()
    return {(row["name"], row["step"], row["item"]): row for row in rows}


@pytest.mark.parametrize("writer_class", [SummaryWriter, tensorboardX.SummaryWriter])
@pytest.mark.parametrize("is_live", [True, False], ids=["live", "imported"])
def test_a_summary_writers(writer_class, is_live):
    if is_live:
        record_everything()
    with writer_class("tb") as writer:
        writer.add_image("seen", RGB, 3, dataformats="HWC")
        writer.add_text("said", TEXT, 4)
        writer.add_text("settings", "lr: 0.1, password: hunter2")
        writer.add_figure("drawn", Figure(figsize=(2, 1)), 5)
    if not is_live:
        run_import("tb")
    rows = media()
    assert [key[:2] for key in rows if key[0] != "settings"] == [
        ("seen", 3),
        ("said", 4),
        ("drawn", 5),
    ]
    assert np.array_equal(decoded(rows["seen", 3, 0]["data"]), RGB)
    assert rows["said", 4, 0]["data"].decode() == TEXT
    assert decoded(rows["drawn", 5, 0]["data"]).shape[:2] == (100, 200)
    (settings,) = (row["data"] for row in rows.values() if row["name"] == "settings")
    assert settings == b"lr: 0.1, password: [removed]"


def test_the_text_that_opens_the_next_run_goes_with_it():
    record_everything()
    for run in "ab":
        with SummaryWriter(run) as writer:
            writer.add_text("run", run, 0)
            writer.add_scalar("loss", 1.0, 0)
    assert [[row["data"] for row in media(n).values()] for n in range(2)] == [[b"a"], [b"b"]]


@pytest.mark.parametrize("mode", ["disabled", "offline"])
def test_wandbs(mode):
    record_everything()
    wandb.init(mode=mode)
    wandb.log({"loss": 1.0})
    bars = go.Figure(go.Bar(y=[1]))
    wandb.log(
        {
            "seen": [wandb.Image(RGB, caption="cat"), wandb.Image(RGB, file_type="jpg")],
            "said": TEXT,
            "bars": bars,
            "wrapped": wandb.Plotly(bars),
            "rows": wandb.Table(["a"], [[1]]),
            "spread": wandb.Histogram([1, 2]),
        }
    )
    rows = media()
    assert {key[:2] for key in rows} == {
        (n, 1) for n in ("seen", "said", "bars", "wrapped", "rows")
    }
    assert np.array_equal(decoded(rows["seen", 1, 0]["data"]), RGB)
    assert (rows["seen", 1, 0]["caption"], rows["seen", 1, 1]["mime"]) == ("cat", "image/png")
    assert json.loads(rows["wrapped", 1, 0]["data"])["data"][0]["y"] == [1]


@pytest.mark.parametrize("make_logger", [DashLogger, WandbLogger])
def test_lightnings_log_image(make_logger):
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.LazyLinear(1)

        def training_step(self, batch):
            return self.layer(batch).sum()

        def on_train_epoch_end(self):
            self.logger.log_image("seen", [RGB, RGB], caption=["a", "b"])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    record_everything()
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(logger=make_logger(), max_epochs=2, accelerator="cpu", **quiet)
    module, batches = Module(), list(data(rows=12)[0].split(4))
    module.layer(batches[0])
    trainer.fit(module, torch.utils.data.DataLoader(batches, batch_size=None))
    rows = media()
    assert [(key[1], row["caption"]) for key, row in rows.items()] == [
        (step, caption) for step in (2, 5) for caption in "ab"
    ]
    assert np.array_equal(decoded(rows["seen", 5, 1]["data"]), RGB)
