"""Checkpoints as trainers save them."""

import os
from pathlib import Path

import lightning.pytorch
import torch
import transformers
from torch import nn

import dash_ext
from tests.support.training import recording_of


def saved(source=None):
    rows = recording_of(source).checkpoints().to_pylist()
    return [(os.path.relpath(row["path"]), row["step"]) for row in rows]


def test_lightnings_checkpoints_are_listed_once_each():
    class Net(lightning.pytorch.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(3, 1)

        def training_step(self, batch):
            return self.layer(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    with dash_ext.start() as session:
        quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
        trainer = lightning.pytorch.Trainer(max_epochs=2, accelerator="cpu", **quiet)
        trainer.fit(Net(), torch.utils.data.DataLoader(torch.rand(6, 3), batch_size=2))
    assert saved(session) == [
        ("checkpoints/epoch=0-step=3.ckpt", 2),
        ("checkpoints/epoch=1-step=6.ckpt", 5),
    ]


def test_a_transformers_checkpoint_is_its_folder():
    config = transformers.GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1)
    arguments = transformers.TrainingArguments(
        "out", max_steps=4, save_steps=2, report_to=[], use_cpu=True, disable_tqdm=True
    )
    rows = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 8
    with dash_ext.start() as session:
        model = transformers.GPT2LMHeadModel(config)
        transformers.Trainer(model, arguments, train_dataset=rows).train()
        model.save_pretrained("final")
    assert saved(session) == [("out/checkpoint-2", 1), ("out/checkpoint-4", 3), ("final", 3)]
    size = recording_of(session).checkpoints()["bytes"][0].as_py()
    assert size == sum(one.stat().st_size for one in Path("out/checkpoint-2").iterdir())
