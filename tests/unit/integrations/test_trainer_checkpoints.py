"""Checkpoints as trainers save them."""

import os
from pathlib import Path

import accelerate
import lightning.fabric
import lightning.pytorch
import pytest
import torch
import torch.distributed.checkpoint
import transformers
from torch import nn

import dash_ext
from tests.support.training import recording_of
from tests.unit.integrations.test_boosters import train_lightgbm, train_xgboost
from tests.unit.integrations.test_stable_baselines3 import ppo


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


def stepped():
    model = nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model(torch.ones(3)).sum().backward()
    optimizer.step()
    return model


def with_fabric(model):
    lightning.fabric.Fabric(accelerator="cpu").save("saved.ckpt", {"model": model})


def with_accelerate(model):
    accelerator = accelerate.Accelerator(cpu=True)
    accelerator.prepare(model)
    accelerator.save_state("saved")


def with_distributed(model):
    torch.distributed.checkpoint.save(model.state_dict(), checkpoint_id="saved", no_dist=True)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize(
    ("save", "path"),
    [
        (with_fabric, "saved.ckpt"),
        (with_accelerate, "saved"),
        (with_distributed, "saved"),
        (lambda _: ppo().save("agent"), "agent.zip"),
        (lambda _: train_xgboost()[0].save_model("trees.json"), "trees.json"),
        (lambda _: train_lightgbm()[0].save_model("trees.txt"), "trees.txt"),
    ],
)
def test_a_librarys_save_is_listed_once_with_its_size(save, path):
    with dash_ext.start() as session:
        save(stepped())
    (row,) = recording_of(session).checkpoints().to_pylist()
    size = sum(one.stat().st_size for one in (Path(path), *Path(path).rglob("*")) if one.is_file())
    assert (os.path.relpath(row["path"]), row["bytes"]) == (path, size)
