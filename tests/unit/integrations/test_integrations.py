"""Lightning, Transformers and Keras, with our callbacks and without, against the real libraries."""

import copy
import csv
import gc
import importlib.util
import json
import pickle
import sys
from pathlib import Path

import lightning.pytorch
import peft
import pytest
import pytorch_lightning
import torch
import transformers

import dash_ext
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.integrations.lightning import DashLogger
from dash_ext.integrations.transformers import DashCallback
from tests.support.processes import run_script
from tests.support.training import standing
from tests.unit.integrations.sessions import record_everything, recorded

pytestmark = pytest.mark.filterwarnings("ignore:::(pytorch_)?lightning")

SECRET = "hunter2hunter2"


class Unprintable:
    def __str__(self):
        raise RuntimeError


def test_integrations_load_on_first_use(tmp_path):
    code = """
    import sys, dash_ext
    integrations = dash_ext.integrations
    assert not {"torch", "keras", "lightning", "transformers"} & sys.modules.keys()
    assert not hasattr(integrations, "other")
    sys.modules.update(keras=None, lightning=None, pytorch_lightning=None, transformers=None)
    for name in ("keras", "lightning", "transformers"):
        try:
            getattr(integrations, name)
        except ImportError as error:
            print(str(error).split("`")[1])
    """
    advice = run_script(tmp_path, code).stdout.splitlines()
    assert advice == ["pip install keras", "pip install lightning", "pip install transformers"]


# Lightning


class Regression:
    def __init__(self, width=3, api_key=SECRET):
        super().__init__()
        self.save_hyperparameters({"width": width, "api_key": api_key})
        self.layer = torch.nn.Linear(width, 1)

    def forward(self, batch):
        return self.layer(batch).square().mean()

    def training_step(self, batch):
        loss = self(batch)
        self.log("my loss", loss)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self(batch))

    def test_step(self, batch):
        self.log("test_loss", self(batch), on_step=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Unified(Regression, lightning.pytorch.LightningModule):
    pass


class Standalone(Regression, pytorch_lightning.LightningModule):
    pass


BATCHES = torch.utils.data.DataLoader(torch.linspace(0, 1, 12).reshape(4, 3), batch_size=2)


def lightning_trainer(logger=None, package=lightning.pytorch, **settings):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    settings = {"max_epochs": 2, "log_every_n_steps": 1, "accelerator": "cpu"} | quiet | settings
    return package.Trainer(logger=logger or DashLogger(), **settings)


@pytest.mark.parametrize(
    ("package", "module"), [(lightning.pytorch, Unified), (pytorch_lightning, Standalone)]
)
def test_lightning_continues_a_model_and_begins_anew_for_a_fresh_one(package, module):
    model, logger = module(), DashLogger()
    lightning_trainer(logger, package).fit(model, BATCHES, BATCHES)
    trainer = lightning_trainer(None, package, max_epochs=1)
    trainer.fit(model, BATCHES, BATCHES)
    trainer.test(model, BATCHES, verbose=False)
    lightning_trainer(logger, package, max_epochs=1).fit(module(api_key=None), BATCHES, BATCHES)

    first, second = recorded()
    assert first.steps("my loss") == first.steps("auto/loss") == list(range(6))
    assert first.values("my loss") == first.values("auto/loss")
    assert first.steps("val_loss") == [1, 3, 5]
    assert (first.steps("test_loss_step"), first.steps("test_loss_epoch")) == ([0, 1], [5])
    assert first.sizes == {4}
    assert (first.config["width"], first.config["api_key"]) == (3, "[removed]")
    assert first.config["trainer"]["max_epochs"] == 1
    assert second.steps("my loss") == second.steps("auto/loss") == [0, 1]
    assert second.config["api_key"] is None


def test_lightning_resumes_a_checkpoint_at_its_step_and_copies_the_logger():
    trainer = lightning_trainer(max_epochs=1)
    trainer.fit(Unified(), BATCHES, BATCHES)
    logger = pickle.loads(pickle.dumps(copy.deepcopy(trainer.logger)))
    assert logger.version == trainer.logger.version != DashLogger().version
    checkpoint = trainer.checkpoint_callback.best_model_path
    assert "dash_ext" not in str(torch.load(checkpoint, weights_only=True))
    dash_ext.start("resumed")
    lightning_trainer(logger).fit(Unified(), BATCHES, BATCHES, ckpt_path=checkpoint)
    resumed = recorded()[-1]
    assert resumed.steps("my loss") == resumed.steps("auto/loss") == [2, 3]


@pytest.mark.parametrize("logs", [True, False])
def test_lightning_goes_back_to_its_checkpoint_in_a_resumed_session(logs):
    def fit(epochs, **options):
        logger = DashLogger() if logs else lightning.pytorch.loggers.CSVLogger(".")
        every_epoch = lightning.pytorch.callbacks.ModelCheckpoint("saved", "{epoch}", save_top_k=-1)
        trainer = lightning_trainer(logger, max_epochs=epochs, callbacks=every_epoch)
        trainer.fit(Unified(), BATCHES, BATCHES, **options)

    with dash_ext.start("run"):
        fit(4)
    dash_ext.start(resume="run")
    fit(3, ckpt_path="saved/epoch=1.ckpt")
    for name in ("auto/loss", "my loss")[: 1 + logs]:
        assert [step for step, _ in standing(name)] == list(range(6))


def test_the_logger_has_a_name_and_an_experiment():
    trainer = lightning_trainer(DashLogger(name="wide"), max_epochs=1)
    trainer.fit(Unified(), BATCHES, BATCHES)
    trainer.logger.experiment.log({"extra": 3.0}, step=7)
    assert Path(trainer.checkpoint_callback.dirpath).parts[-3] == "wide"
    (session,) = recorded()
    assert (session.name, session.points("extra")) == ("wide", [(7, 3.0)])


@pytest.mark.parametrize(
    ("package", "module"), [(lightning.pytorch, Unified), (pytorch_lightning, Standalone)]
)
def test_lightning_records_itself_once_beside_any_logger(package, module, capsys):
    def fit(logger):
        torch.manual_seed(0)
        settings = {"max_epochs": 2, "log_every_n_steps": 1, "enable_progress_bar": False}
        keep = package.callbacks.ModelCheckpoint("saved", enable_version_counter=False)
        trainer = package.Trainer(logger=logger, accelerator="cpu", callbacks=keep, **settings)
        trainer.fit(model := module(), BATCHES, BATCHES)
        trainer.test(model, BATCHES)
        checkpoint = Path(keep.best_model_path)
        left = checkpoint.read_bytes(), capsys.readouterr().out, len(trainer.callbacks)
        checkpoint.unlink()
        return left

    without_us = fit(False)
    record_everything()
    assert fit(False) == without_us
    fit([package.loggers.TensorBoardLogger("tb", "named"), package.loggers.CSVLogger("csv")])
    fit(DashLogger())

    no_logger, others, ours = recorded()
    (table,) = Path("csv").rglob("metrics.csv")
    rows = list(csv.DictReader(table.read_text().splitlines()))
    for name in ("my loss", "val_loss", "test_loss_step"):
        logged = [(int(row["step"]), float(row[name])) for row in rows if row[name]]
        assert no_logger.points(name) == others.points(name) == ours.points(name) == logged
    assert no_logger.steps("test_loss_epoch") == [3]
    assert no_logger.names == others.names == ours.names
    assert (others.name, others.config["width"], others.config["api_key"]) == (
        "named",
        3,
        "[removed]",
    )
    assert no_logger.config["trainer"] == ours.config["trainer"]


def test_lightning_s_search_for_a_learning_rate_is_no_part_of_the_curve():
    record_everything()
    model, trainer = Unified(), lightning_trainer(lightning.pytorch.loggers.CSVLogger("."))
    lightning.pytorch.tuner.Tuner(trainer).lr_find(
        model, BATCHES, num_training=4, update_attr=False
    )
    trainer.fit(model, BATCHES, BATCHES)
    (session,) = recorded()
    assert session.points("my loss") == session.points("auto/loss")[-4:]


def test_lightning_without_fit_and_with_odd_values():
    logger, model, endless = DashLogger(), Unified(), {}
    endless["again"] = endless
    logger.log_hyperparams({"odd": Unprintable(), "endless": endless, "long": "x" * 200_000})
    trainer = lightning_trainer(logger)
    trainer.validate(model, BATCHES, verbose=False)
    trainer.predict(model, BATCHES)
    logger.log_metrics({"a": "text", "b": None, "c": {"d": 1, "e": [1, 2]}, 7: 2, "f": endless}, 9)
    (session,) = recorded()
    assert session.names == {"val_loss", "epoch", "c/d", "7"}
    assert (session.steps("val_loss"), session.steps("c/d")) == ([0], [9])
    assert session.sizes == {4}
    assert [session.config[name] for name in ("odd", "endless", "long", "width")] == [
        "[Unprintable, not recorded]",
        "[dict, not recorded]",
        "[str, not recorded]",
        3,
    ]


def test_lightning_records_only_on_rank_zero(monkeypatch):
    monkeypatch.setattr(lightning.pytorch.utilities.rank_zero_only, "rank", 1)
    logger = DashLogger()
    logger.log_hyperparams({"a": 1})
    logger.log_graph(Unified())
    logger.log_metrics({"loss": 1.0}, 0)
    logger.finalize("success")
    assert lifecycle.latest is None


def test_the_standalone_lightning_is_enough(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightning.pytorch", None)
    spec = importlib.util.find_spec("dash_ext.integrations.lightning")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert isinstance(module.DashLogger(), pytorch_lightning.loggers.Logger)


# Transformers

EXAMPLES = [{"input_ids": [n, 1, 2, 3], "labels": [n, 1, 2, 3]} for n in range(8)]


def language_model():
    sizes = {"vocab_size": 8, "n_positions": 4, "n_embd": 4, "n_layer": 1, "n_head": 1}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    return transformers.GPT2LMHeadModel(config)


def hf_trainer(model, callback=DashCallback, **settings):
    defaults = {
        "max_steps": 4,
        "per_device_train_batch_size": 2,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
        "use_cpu": True,
    }
    arguments = transformers.TrainingArguments("out", **defaults | settings)
    return transformers.Trainer(
        model,
        arguments,
        train_dataset=EXAMPLES,
        eval_dataset=EXAMPLES,
        callbacks=callback and [callback],
    )


def test_trainer_continues_a_model_and_begins_anew_for_a_fresh_one():
    model = language_model()
    settings = {"eval_strategy": "steps", "eval_steps": 2, "gradient_accumulation_steps": 2}
    trainer = hf_trainer(model, hub_token=SECRET, **settings)
    trainer.train()
    logged = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    trainer.train()
    trainer.log({"my_reward": 1.0, "sample": "text"})
    hf_trainer(language_model(), max_steps=1).train()

    first, second = recorded()
    assert first.steps("train/loss") == first.steps("auto/loss") == list(range(8))
    assert first.values("train/loss")[:4] == logged
    assert first.values("auto/loss") == pytest.approx(first.values("train/loss"))
    assert first.steps("eval/loss") == [1, 3, 5, 7]
    assert first.steps("summary/train_loss") == [3, 7]
    assert first.steps("my_reward") == [7]
    assert "sample" not in first.names
    assert first.sizes == {model.num_parameters()}
    assert (first.config["max_steps"], first.config["hub_token"]) == (4, "[removed]")
    assert SECRET not in str(first.reports.to_pylist())
    assert second.steps("train/loss") == second.steps("auto/loss") == [0]
    assert second.config["max_steps"] == 1


def test_trainer_resumes_a_checkpoint_at_its_step_and_copies_the_callback():
    callback = DashCallback()
    hf_trainer(language_model(), callback, max_steps=2, save_strategy="steps").train()
    callback = pickle.loads(pickle.dumps(copy.deepcopy(callback)))
    dash_ext.start("resumed")
    trainer = hf_trainer(language_model(), callback, restore_callback_states_from_checkpoint=True)
    trainer.train(resume_from_checkpoint=True)
    resumed = recorded()[-1]
    assert resumed.steps("train/loss") == resumed.steps("auto/loss") == [2, 3]


class Crash(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == 6:
            raise KeyboardInterrupt


@pytest.mark.parametrize("callback", [DashCallback, transformers.TrainerCallback])
@pytest.mark.parametrize("how", ["new attempt", "same model", "fresh model"])
def test_trainer_goes_back_to_its_checkpoint_in_the_session_that_it_crashed_in(callback, how):
    dash_ext.start("run")
    model, settings = language_model(), {"max_steps": 8, "save_strategy": "steps", "save_steps": 4}
    trainer = hf_trainer(model, callback, **settings)
    trainer.add_callback(Crash)
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    trainer.remove_callback(Crash)
    if how == "new attempt":
        dash_ext.start(resume="run")
    if how != "same model":
        del trainer, model
        gc.collect()
        trainer = hf_trainer(language_model(), callback, **settings)
    trainer.train(resume_from_checkpoint=True)
    for name in ("auto/loss", "train/loss")[: 1 + (callback is DashCallback)]:
        assert [step for step, _ in standing(name)] == list(range(8))
    assert dash_ext.sessions()["step"].to_pylist() == [7]


def test_trainer_counts_on_from_a_loop_of_the_users_own():
    dash_ext.start()
    model, tokens = language_model(), torch.tensor([[0, 1]])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    dash_ext.watch(model, optimizer)
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    hf_trainer(model, max_steps=2).train()
    (session,) = recorded()
    assert (session.steps("auto/loss"), session.steps("train/loss")) == ([0, 1, 2], [1, 2])


def test_trainer_without_training():
    trainer = hf_trainer(language_model())
    loss = trainer.evaluate()["eval_loss"]
    trainer.predict(EXAMPLES)
    (session,) = recorded()
    assert session.values("eval/loss") == session.values("test/loss") == [loss]
    assert session.steps("eval/loss") == [0]
    assert session.sizes == {trainer.model.num_parameters()}
    assert session.config["per_device_train_batch_size"] == 2


def test_trainer_records_itself_once_and_saves_the_same(capsys):
    def train(callback, **settings):
        torch.manual_seed(0)
        lora = peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True)
        settings |= {"eval_strategy": "steps", "eval_steps": 2, "save_strategy": "steps"}
        trainer = hf_trainer(peft.get_peft_model(language_model(), lora), callback, **settings)
        trainer.train()
        saved = Path("out/checkpoint-4")
        files = ("adapter_model.safetensors", "training_args.bin", "optimizer.pt")
        state = json.loads((saved / "trainer_state.json").read_text())
        left = [(saved / name).read_bytes() for name in files], state["stateful_callbacks"]
        lines = len(capsys.readouterr().out.splitlines())
        return trainer.state.log_history, (left, trainer.callback_handler.callback_list, lines)

    _, without_us = train(None)
    record_everything()
    history, with_us = train(None)
    assert with_us == without_us
    train(None, report_to="tensorboard", run_name="rank two")
    train(DashCallback)

    alone, with_tensorboard, with_callback = sessions = recorded()
    for theirs, ours in (("loss", "train/loss"), ("eval_loss", "eval/loss")):
        logged = [(entry["step"] - 1, entry[theirs]) for entry in history if theirs in entry]
        assert [session.points(ours) for session in sessions] == [logged] * 3
    assert alone.names == with_tensorboard.names == with_callback.names
    assert list(Path("out").rglob("*tfevents*"))
    assert with_tensorboard.name == "rank two" != alone.name
    assert (alone.config["model"]["n_embd"], alone.config["peft"]["r"]) == (4, 2)
    assert alone.config["peft"]["target_modules"] == ["c_attn"]


def test_trainer_only_scores_what_a_loop_of_the_users_own_trains():
    record_everything()
    model, tokens = language_model(), torch.tensor([[0, 1]])
    optimizer, trainer = torch.optim.SGD(model.parameters(), lr=0.1), hf_trainer(model, None)
    for _ in range(3):
        model.train()(tokens, labels=tokens).loss.backward()
        optimizer.step()
        trainer.evaluate()
    (session,) = recorded()
    assert session.steps("eval/loss") == session.steps("auto/loss") == [0, 1, 2]


def test_a_fault_in_the_callback_does_not_stop_the_trainer(monkeypatch):
    monkeypatch.setattr("dash_ext.integrations._runs.log", None)
    trainer = hf_trainer(language_model())
    with pytest.warns(dash_ext.RecordingWarning, match="recording Transformers failed"):
        trainer.train()
    assert trainer.state.global_step == 4


def test_trainer_records_only_in_the_main_process():
    trainer = hf_trainer(language_model())
    trainer.is_world_process_zero = lambda: False
    trainer.train()
    assert trainer.state.global_step == 4
    assert lifecycle.latest is None


# Keras, which has one backend for each process

KERAS = """
import copy, json, pickle, warnings
import keras, numpy as np
import dash_ext

warnings.simplefilter("error", dash_ext.RecordingWarning)
DashCallback = dash_ext.integrations.keras.DashCallback
x = np.linspace(0, 1, 18, dtype="float32").reshape(6, 3)
y = x[:, :1]

class Stop(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        raise KeyboardInterrupt

def build(**settings):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dropout(0.2), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.125, **settings), "mse")
    return model

def fit(model, *callbacks, **settings):
    return model.fit(x, y, 2, verbose=0, shuffle=False, callbacks=list(callbacks), **settings)

unwatched = fit(build(), epochs=2, validation_data=(x, y)).history
model, callback = build(), pickle.loads(pickle.dumps(copy.deepcopy(DashCallback())))
history = fit(model, callback, epochs=2, validation_data=(x, y)).history
assert history == unwatched
model.compile(keras.optimizers.SGD(0.125), "mse", steps_per_execution=STEPS_PER_EXECUTION)
fit(model, DashCallback())
try:
    fit(model, callback, Stop())
except KeyboardInterrupt:
    model.evaluate(x, y, verbose=0, callbacks=[callback])
# So that the model is looked at after every batch, as it is now and then in a long fit.
dash_ext.capture.collectors.session_collectors._UPKEEP_SECONDS = 0
dash_ext.capture.collectors.session_collectors._UPKEEP_SHARE = 1e9
fit(build(gradient_accumulation_steps=3), callback, epochs=2)
dash_ext.start("predicting")
build().predict(x, verbose=0, callbacks=[callback])
dash_ext.start("last").close()

# With no callback, in batches of 4 and 2. Their own losses come from a twin.
def build_plain():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.125), "mse", metrics=["mae"])
    return model

def fit_plain(model, *callbacks):
    settings = {"epochs": 2, "shuffle": False, "validation_data": (x, y), "verbose": 0}
    return model.fit(x, y, 4, callbacks=list(callbacks), **settings).history

twin, own_losses = build_plain(), []
for part in [slice(4), slice(4, 6)] * 2:
    twin.reset_metrics()
    own_losses.append(float(twin.train_on_batch(x[part], y[part])[0]))
unwatched = fit_plain(build_plain())
from dash_ext.integrations._hooks import switch
switch.lifecycle.record_everything()
switch.record_libraries()
model = build_plain()
assert fit_plain(model) == unwatched
model.evaluate(x, y, verbose=0)
build_plain().predict(x, verbose=0)
fit_plain(build_plain(), DashCallback())

class Reset(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        self.model.reset_metrics()

class Evaluate(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        self.model.evaluate(x, y, verbose=0)

fit_plain(build_plain(), Reset())
fit_plain(build_plain(), Evaluate())
history |= {"own": own_losses, "plain": unwatched}
print(json.dumps(history))
"""


KERAS_RESUMES = """
class Crash(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        if epoch == 2:
            raise KeyboardInterrupt

for name, later in (("backup", {}), ("weights", {"initial_epoch": 2})):
    backup = [keras.callbacks.BackupAndRestore(name)] * (name == "backup")
    try:
        with dash_ext.start(name):
            fit(build(), DashCallback(), Crash(), *backup, epochs=4)
    except KeyboardInterrupt:
        with dash_ext.start(resume=name):
            fit(build(), DashCallback(), *backup, epochs=4, **later)
            build().save(f"{name}.keras")
"""


def test_keras_goes_back_to_its_checkpoint(tmp_path):
    code = KERAS.partition("unwatched =")[0] + KERAS_RESUMES
    run_script(tmp_path, code, KERAS_BACKEND="torch", KERAS_HOME=str(tmp_path))
    recordings = list(map(dash_ext.open, dash_ext.sessions()["path"].to_pylist()))
    steps = [[step for step, _ in standing("running/loss", one)] for one in recordings]
    assert steps == [list(range(12))] * 2
    saved = [one.checkpoints()["path"].to_pylist() for one in recordings]
    assert saved[0][0] == str(tmp_path / "backup" / "latest.weights.h5")
    assert saved[1] == [str(tmp_path / "weights.keras")]


# The torch backend takes one step for each execution.
@pytest.mark.parametrize(("backend", "last_epoch"), [("jax", [7, 8]), ("torch", [6, 7, 8])])
def test_keras(tmp_path, backend, last_epoch):
    code = KERAS.replace("STEPS_PER_EXECUTION", "2" if backend == "jax" else "1")
    result = run_script(tmp_path, code, KERAS_BACKEND=backend, KERAS_HOME=str(tmp_path))
    assert "dash_ext" not in result.stderr
    history = json.loads(result.stdout)
    first, second, third, _, alone, with_callback, reset, evaluated = recorded()
    assert first.steps("running/loss") == [*range(6), *last_epoch]
    assert first.steps("train/loss") == [2, 5, 8]
    assert first.values("train/loss")[:2] == history["loss"]
    assert (first.steps("val/loss"), first.values("val/loss")) == ([2, 5], history["val_loss"])
    assert first.values("train/learning_rate") == [0.125] * 3
    assert first.steps("eval/loss") == [8]
    assert {"weight", "update"} <= first.roles
    assert (first.config["loss"], first.config["optimizer"]["learning_rate"]) == ("mse", 0.125)
    assert second.steps("running/loss") == [0, 0, 0, 1, 1, 1]
    assert second.steps("train/loss") == [0, 1]
    assert first.sizes == second.sizes == third.sizes == {4}

    assert alone.steps("batch/loss") == alone.steps("running/mae") == [0, 1, 2, 3]
    assert alone.values("batch/loss") == pytest.approx(history["own"], rel=1e-5)
    assert reset.values("batch/loss") == pytest.approx(history["own"], rel=1e-5)
    assert evaluated.points("batch/loss") == alone.points("batch/loss")[::2]
    assert alone.values("train/loss") == history["plain"]["loss"]
    assert alone.points("val/mae") == list(zip([1, 3], history["plain"]["val_mae"], strict=True))
    assert (alone.steps("eval/loss"), alone.config["epochs"]) == ([3], 2)
    assert with_callback.names - alone.names == {"running/loss"}
    for name in ("batch/loss", "train/loss"):
        assert with_callback.points(name) == alone.points(name)
