"""JAX, Lightning and Transformers on the GPU."""

import pytest

import dash_ext
from tests.support.processes import REPOSITORY, run_script
from tests.support.training import health, values


def test_jax_values_gradients_and_allocator(tmp_path):
    code = """
    import warnings
    import jax, jax.numpy as jnp, numpy as np
    import dash_ext
    from tests.support.training import health, recording_of, values
    warnings.simplefilter("error", dash_ext.RecordingWarning)

    session = dash_ext.start()
    assert jax.default_backend() == "gpu", "this check needs `pip install jax[cuda]`"
    key, losses = jax.random.key(0), []
    params, x = {"w": jax.random.normal(key, (1000, 1000))}, jax.random.normal(key, (8, 1000))
    first = np.asarray(params["w"], float)
    gradient_of = jax.jit(jax.value_and_grad(lambda p: jnp.square(x @ p["w"]).mean()))
    update = jax.jit(lambda p, g: jax.tree.map(jnp.subtract, p, g), donate_argnums=0)
    for _ in range(20):
        loss, gradients = gradient_of(params)
        dash_ext.watch(params, gradients=gradients)
        dash_ext.log({"loss": loss})
        params = update(params, gradients)
        losses.append(loss)
    assert values("loss") == [float(loss) for loss in losses]
    row = health("weight", 0)["w"]
    assert row["device"] == "gpu0" and abs(row["std"] / first.std() - 1) < 0.02
    assert health("update", 0)["w"]["norm"] > 0
    rows = recording_of().resources().to_pylist()
    last = {row["name"]: row for row in rows if row["device"] == "gpu0"}
    assert last["allocator.allocated"]["source"] == "jax"
    assert last["allocator.reserved"]["value"] >= last["allocator.allocated"]["value"] > 8e6
    planted = params["w"].at[3, 4].set(jnp.nan)
    for array in (planted, planted.astype(jnp.bfloat16), (first * 9).astype("i4")):
        ours, host = dash_ext.preview(jnp.asarray(array)), dash_ext.preview(np.asarray(array))
        assert (ours.min, ours.max, ours.nan) == (host.min, host.max, host.nan)
        assert abs(ours.std / host.std - 1) < 1e-5
    """
    variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONPATH": str(REPOSITORY)}
    run_script(tmp_path, code, **variables)


@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
def test_lightning_in_mixed_precision(precision):
    import lightning.pytorch
    import torch

    from dash_ext.integrations.lightning import DashLogger

    class Regression(lightning.pytorch.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 1)

        def training_step(self, batch):
            loss = self.layer(batch).float().square().mean()
            self.log("mine", loss)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    settings = {"max_epochs": 2, "log_every_n_steps": 1, "enable_progress_bar": False, "devices": 1}
    trainer = lightning.pytorch.Trainer(logger=DashLogger(), precision=precision, **settings)
    trainer.fit(Regression(), torch.utils.data.DataLoader(torch.randn(40, 3), batch_size=4))
    assert values("mine") == values("auto/loss")
    assert len(values("mine")) == 20
    assert health("gradient")["layer.weight"]["device"] == "gpu0"
    assert health("gradient")["layer.weight"]["norm"] < 100


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_trainer_in_mixed_precision_with_accumulation(precision):
    import torch
    import transformers

    from dash_ext.integrations.transformers import DashCallback

    config = transformers.GPT2Config(vocab_size=100, n_embd=32, n_layer=2, n_head=2)
    texts = [{"input_ids": row, "labels": row} for row in torch.randint(100, (64, 16))]
    arguments = transformers.TrainingArguments(
        "out",
        max_steps=10,
        logging_steps=1,
        gradient_accumulation_steps=2,
        save_strategy="no",
        report_to=[],
        **{precision: True},
    )
    dash_ext.start()
    model = transformers.GPT2LMHeadModel(config)
    trainer = transformers.Trainer(model, arguments, train_dataset=texts, callbacks=[DashCallback])
    trainer.train()
    theirs = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert values("auto/loss") == pytest.approx(theirs, abs=1e-4)
    assert health("activation")["transformer.h.0.mlp.c_fc"]["shape"] == [8, 16, 128]
    assert all(row["norm"] <= 1.01 for row in health("gradient").values())
