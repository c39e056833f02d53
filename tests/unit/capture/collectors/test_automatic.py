"""What is recorded of a PyTorch loop that makes no call of ours."""

import threading
import time

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import dash_ext
from dash_ext.capture.collectors.memory.watch import MemoryWatch
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.capture.writing.fast_step_queue import FastStepQueue
from dash_ext.frameworks.pytorch import internals
from dash_ext.frameworks.pytorch.training.observations import updates
from tests.support import devices
from tests.support.training import (
    data,
    health,
    metric_names,
    mlp,
    model_names,
    points,
    recording_of,
    train,
    values,
)

pytestmark = pytest.mark.every_device


@pytest.fixture(autouse=True)
def _recording():
    torch.manual_seed(0)
    lifecycle.record_everything()


def gradient_norm(model):
    return torch.cat([p.grad.flatten() for p in model.parameters()]).norm().item()


def test_loss_rates_norm_and_model_of_an_untouched_loop():
    model, norms, rates = mlp(), [], []
    groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": 0.5}]
    optimizer = torch.optim.SGD(groups, lr=0.1)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    def after(loss):
        norms.append(gradient_norm(model))
        rates.append(optimizer.param_groups[0]["lr"])
        schedule.step()

    losses = train(model, optimizer, 4, after)
    assert points("auto/loss") == list(enumerate(losses))
    assert values("auto/lr") == rates
    assert values("auto/lr/group1") == [0.5, 0.25, 0.125, 0.0625]
    assert points("auto/grad_norm")
    for step, norm in points("auto/grad_norm"):
        assert norm == pytest.approx(norms[step])
    report = recording_of().reports()["model"].drop_null().to_pylist()[-1]
    assert (report["class_name"], report["num_params"]) == ("Sequential", 195)


class Holder:
    def __init__(self, model):
        self.networks = {"main": model}

    def fit(self):
        optimizer = torch.optim.Adam(self.networks["main"][2].parameters())
        x, y = data()
        cross_entropy(self.networks["main"].forward(x), y).backward()
        optimizer.step()


def test_the_whole_model_is_found_inside_an_object_when_only_its_head_is_trained():
    Holder(mlp()).fit()
    assert recording_of().parameters()["name"].to_pylist()[0] == "0.weight"
    assert list(health("gradient")) == ["2.weight", "2.bias"]


def test_one_optimizer_over_two_models_and_a_bare_tensor():
    encoder, decoder = nn.Linear(8, 4), nn.Sequential(nn.Linear(4, 3))
    temperature = torch.ones((), requires_grad=True)
    optimizer = torch.optim.SGD([*encoder.parameters(), *decoder.parameters(), temperature], 0.1)
    train(lambda x: decoder(encoder(x)) * temperature, optimizer)
    assert sorted(model_names()) == ["Linear", "Parameters", "Sequential"]
    assert health("gradient")["temperature"]["model_name"] == "Parameters"


def test_a_model_and_optimizer_made_before_recording_began():
    lifecycle.keep_recording(False)
    lifecycle.finish()
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    dash_ext.start()
    losses = train(model, optimizer)
    assert values("auto/loss") == losses
    assert list(health("activation")) == ["", "0", "1", "2"]
    assert health("activation", 0) == {}


@pytest.mark.parametrize("to_none", [True, False])
def test_accumulated_losses_add_up_and_passes_that_were_cleared_do_not(to_none):
    model, (x, y), expected = mlp(), data(), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        # As in adversarial training, where a pass gives the gradient of the input.
        (100 * cross_entropy(model(x), y)).backward()
        optimizer.zero_grad(to_none)
        expected.append(cross_entropy(model(x), y).item())
        for part, labels in zip(x.chunk(4), y.chunk(4), strict=True):
            (cross_entropy(model(part), labels) / 4).backward()
        optimizer.step()
    assert values("auto/loss") == pytest.approx(expected)


@pytest.mark.parametrize("fused", [False, pytest.param(True, marks=pytest.mark.torch_from("2.4"))])
@pytest.mark.parametrize("unscale", [False, True])
def test_a_scalers_factor_is_taken_out_and_its_skipped_steps_are_counted(
    fused, unscale, monkeypatch
):
    # Or a slow moment would decide which steps get a norm.
    monkeypatch.setattr(lifecycle.latest.collectors.health._allowances[1], "seconds", 60)
    dash_ext.configure(layer_budget=1)
    model, (x, y), losses, norms = mlp(), data(), [], []
    optimizer = torch.optim.Adam(model.parameters(), fused=fused)
    # So large that the first scaled losses themselves overflow.
    scaler = torch.amp.GradScaler(devices.name, init_scale=2.0**127, backoff_factor=2.0**-60)
    for _ in range(5):
        optimizer.zero_grad()
        with torch.autocast(devices.name, torch.float16):
            loss = 4 * cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        norms.append(gradient_norm(model) / scaler.get_scale())
        losses.append(loss.item())
        if unscale:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
    assert points("auto/loss") == list(enumerate(losses))
    assert values("auto/skipped_steps") == [1, 2, 2, 2, 2]
    assert values("auto/loss_scale") == [2.0**127, 2.0**67, 128, 128, 128]
    step, norm = points("auto/grad_norm")[0]
    assert (step, norm) == (2, pytest.approx(norms[2], rel=1e-5))
    gradients = health("gradient", 2).values()
    assert sum(row["norm"] ** 2 for row in gradients) ** 0.5 == pytest.approx(norms[2], rel=1e-5)


def test_a_loss_divided_after_it_was_scaled():
    model, (x, y) = mlp(), data()
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler(devices.name)
    for _ in range(2):
        loss = cross_entropy(model(x), y)
        (scaler.scale(loss) / 2).backward()
    scaler.step(optimizer)
    assert values("auto/loss") == [loss.item()]


def test_a_closure_gives_the_loss_that_step_returns():
    model, (x, y) = mlp(), data()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=5)

    def closure():
        optimizer.zero_grad()
        loss = cross_entropy(model(x), y)
        loss.backward()
        return loss

    losses = [optimizer.step(closure).item() for _ in range(3)]
    assert points("auto/loss") == list(enumerate(losses))
    assert health("gradient", 0)["0.weight"]["norm"] > 0


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_adds_no_loss_and_saves_nothing(reentrant):
    class Checkpointed(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.rest = nn.Linear(8, 8), mlp()

        def forward(self, x):
            return checkpoint(self.rest, self.first(x), use_reentrant=reentrant)

    losses = train(Checkpointed())
    assert values("auto/loss") == losses
    rows = health("activation")
    assert rows["rest.1"]["mean"] > 0
    saved = rows["first"]["saved_bytes"], rows["rest.1"]["saved_bytes"]
    assert saved == ((64 * 8 * 4, 0) if internals.SHOWS_SAVED or reentrant else (None, None))


class Generator(nn.Linear):
    pass


class Critic(nn.Linear):
    pass


@pytest.mark.parametrize("together", [False, True])
def test_each_model_of_a_gan_has_its_own_loss_on_shared_steps(together):
    generator, critic, (x, _) = Generator(8, 8), Critic(8, 1), data()
    first, second = (torch.optim.SGD(m.parameters(), 0.01) for m in (critic, generator))
    critic_losses, generator_losses = [], []
    for _ in range(4):
        first.zero_grad()
        real, fake = -critic(x).mean(), critic(generator(x).detach()).mean()
        real.backward()
        fake.backward()
        critic_losses.append(real.item() + fake.item())
        if not together:
            first.step()
        second.zero_grad()
        critic.requires_grad_(not together)
        loss = -critic(generator(x)).mean()
        loss.backward()
        critic.requires_grad_(True)
        generator_losses.append(loss.item())
        if together:
            first.step()
        second.step()
    assert points("auto/loss") == list(enumerate(critic_losses))
    assert points("auto/loss/generator") == list(enumerate(generator_losses))
    assert [step for step, _ in points("auto/step_time")] == [0, 1, 2, 3]
    assert model_names() == ["Critic", "Generator"]
    assert dash_ext.sessions().num_rows == 1


def test_the_parts_of_one_model_are_named_as_the_user_names_them():
    agent, log_alpha = nn.ModuleDict({"critic": mlp(), "actor": mlp()}), nn.Linear(8, 3)
    agent["temperature"], (x, y) = nn.Sequential(log_alpha, nn.Linear(3, 3)), data()
    critics, actors = (torch.optim.Adam(agent[name].parameters()) for name in ("critic", "actor"))
    scale_optimizer = torch.optim.Adam([log_alpha.bias, agent["actor"][0].bias])
    for _ in range(3):
        for part, optimizer in zip(agent.values(), (critics, actors, scale_optimizer), strict=True):
            optimizer.zero_grad()
            cross_entropy(part(x), y).backward()
            optimizer.step()
    losses = {name for name in metric_names() if "loss" in name}
    assert losses == {"auto/loss", "auto/loss/actor", "auto/loss/scale"}


def test_two_optimizers_on_one_model_record_its_loss_once():
    model = mlp()
    first, second = torch.optim.SGD(model[0].parameters(), 0.1), torch.optim.Adam([model[2].bias])
    losses = train(model, first, after=lambda loss: second.step())
    assert values("auto/loss") == losses
    assert {n for n in metric_names() if "loss" in n or "lr" in n} == {
        "auto/loss",
        "auto/lr",
        "auto/lr/Adam",
    }


class Clock:
    """Time that passes only where the test says."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        monkeypatch.setattr(time, "perf_counter", lambda: self.now)

    def takes(self, seconds):
        def hook(*args):
            self.now += seconds

        return hook


@pytest.mark.parametrize("loader", [True, False])
def test_a_step_is_split_into_its_parts(monkeypatch, loader):
    clock, model, (x, y) = Clock(monkeypatch), mlp(), data()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    model[1].register_forward_hook(clock.takes(2))
    model[0].weight.register_hook(clock.takes(4))
    optimizer.register_step_post_hook(clock.takes(16))

    def collate(rows):
        clock.now += 1
        return x, y

    batches = DataLoader(TensorDataset(x), 8, collate_fn=collate)
    for n, (inputs, labels) in enumerate(batches if loader else map(collate, range(8))):
        cross_entropy(model(inputs), labels).backward()
        if n % 2:
            optimizer.step()
    parts = {"/data": 2, "/forward": 4, "/backward": 8, "/optimizer": 16, "": 30}
    for part, seconds in parts.items():
        assert values(f"auto/step_time{part}")[1:] == [seconds] * 3, part


@pytest.mark.cpu_only
def test_collection_keeps_to_its_budget_and_says_what_it_took(monkeypatch):
    clock, finish = Clock(monkeypatch), updates.SampledStep.finish
    monkeypatch.setattr(
        updates.SampledStep, "finish", lambda self: clock.takes(0.3)() or finish(self)
    )
    train(mlp(), steps=1000, after=clock.takes(0.2))
    recording = recording_of()
    rows = recording.layers().to_pylist()
    steps = sorted({row["step"] for row in rows if row["role"] == "update"})
    assert len(steps) == 5
    assert steps[:3] == [0, 4, 32]
    readings = {row["name"]: row["value"] for row in recording.resources().to_pylist()}
    assert readings["layers.cost"] == pytest.approx(0.75, abs=0.02)
    assert readings["layers.budget"] == 1
    assert max(values("auto/step_time")) == pytest.approx(0.2)


@pytest.mark.cpu_only
def test_after_the_three_that_rules_need_no_step_is_sampled_beyond_the_budget(monkeypatch):
    clock, finish, shares = Clock(monkeypatch), updates.SampledStep.finish, []

    def timed(self):
        clock.takes(0.1)()
        shares.append((len(shares) + 1) * 0.1 / (time.perf_counter() - began))
        return finish(self)

    monkeypatch.setattr(updates.SampledStep, "finish", timed)
    began = time.perf_counter()
    train(mlp(), steps=400, after=clock.takes(0.2))
    assert len(shares) >= 4
    assert max(shares[3:]) <= 0.01


@pytest.mark.parametrize(("budget", "fewest", "most"), [(0.01, 1, 10), (0.2, 30, 50)])
@pytest.mark.cpu_only
@pytest.mark.torch_from("2.6")
def test_a_larger_budget_buys_a_fast_loop_more_passes(monkeypatch, budget, fewest, most):
    dash_ext.configure(layer_budget=budget)
    # Looks at memory also end the fast path, and go by the real time.
    monkeypatch.setattr(
        MemoryWatch, "during_training", lambda self: vars(self).update(countdown=9999)
    )
    clock, finish = Clock(monkeypatch), updates.SampledStep.finish
    monkeypatch.setattr(
        updates.SampledStep, "finish", lambda self: clock.takes(0.001)() or finish(self)
    )
    monkeypatch.setattr(updates, "gradient_norm", lambda trainee: clock.takes(0.001)() or 1.0)
    train(mlp(), steps=1500, after=clock.takes(0.002))
    steps = set(recording_of().layers()["step"].drop_null().to_pylist())
    assert fewest <= sum(step > 512 for step in steps) <= most


def test_a_budget_of_nothing_leaves_loss_and_rate():
    dash_ext.configure(layer_budget=0)
    train(mlp())
    assert health("gradient") == {}
    assert {"auto/loss", "auto/lr"} <= metric_names()
    assert "auto/grad_norm" not in metric_names()


def test_with_the_switch_off_only_a_watched_model_is_followed():
    dash_ext.configure(automatic=False)
    train(mlp())
    assert (model_names(), metric_names()) == ([], set())
    model = dash_ext.watch(mlp())
    train(nn.Linear(8, 3))
    train(model, after=lambda loss: dash_ext.log({"loss": loss}))
    assert (model_names(), metric_names()) == (["Sequential"], {"loss"})
    assert all(health(role) for role in ("weight", "gradient", "update", "activation"))


def test_a_fault_of_ours_warns_once_and_training_goes_on(monkeypatch):
    monkeypatch.setattr(updates, "gradient_norm", lambda trainee: 1 / 0)
    with pytest.warns(dash_ext.RecordingWarning, match="ZeroDivisionError") as caught:
        losses = train(mlp(), steps=5)
    assert [one.category for one in caught].count(dash_ext.RecordingWarning) == 1
    assert values("auto/loss") == losses


def test_a_step_or_a_pass_that_raises_confuses_nothing():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with pytest.raises(ZeroDivisionError):
        optimizer.step(lambda: 1 / 0)
    with pytest.raises(RuntimeError, match="scalar outputs"):
        model(data()[0]).backward()
    with pytest.raises(RuntimeError, match="shapes"):
        model(torch.ones(1))
    losses = train(model, optimizer)
    assert points("auto/loss") == list(enumerate(losses))


def change_the_rate(model, optimizer, step):
    optimizer.param_groups[0]["lr"] = 0.25
    step()


def add_a_group(model, optimizer, step):
    optimizer.add_param_group({"params": [torch.zeros(1, requires_grad=True)]})
    step()


def validate(model, optimizer, step):
    with torch.no_grad():
        model(data()[0])
    step()


def attack_the_input(model, optimizer, step):
    model(data()[0]).sum().backward()
    step()


def fail_in_backward(model, optimizer, step):
    with pytest.raises(RuntimeError, match="does not require grad"):
        model(data()[0]).sum().detach().backward()
    step()


def change_a_setting(model, optimizer, step):
    step(lambda: dash_ext.configure(sample_interval=0.4))


def pass_a_closure(model, optimizer, step):
    step(closure=lambda: None)


class Nested(torch.optim.SGD):
    def step(self, closure=None):
        return super().step(closure)


@pytest.mark.parametrize("kind", [torch.optim.SGD, Nested])
@pytest.mark.parametrize(
    "surprise",
    [
        change_the_rate,
        add_a_group,
        validate,
        attack_the_input,
        fail_in_backward,
        change_a_setting,
        pass_a_closure,
    ],
)
@pytest.mark.usefixtures("keeping_up")
def test_a_steady_loop_goes_the_short_way_and_a_surprise_loses_nothing(monkeypatch, surprise, kind):
    dash_ext.configure(layer_budget=0)
    taken, record = [], FastStepQueue.record
    monkeypatch.setattr(FastStepQueue, "record", lambda *args: taken.append(1) or record(*args))
    clock, model, (x, y), losses, rates = Clock(monkeypatch), mlp(), data(), [], []
    torch.optim.SGD(model.parameters(), 0.1)
    optimizer = kind(model.parameters(), 0.1)
    model[0].weight.register_hook(clock.takes(2**-10))

    def step(between=lambda: None, **options):
        optimizer.zero_grad()
        loss = cross_entropy(model(x), y)
        loss.backward()
        dash_ext.log({"before": loss})
        between()
        optimizer.step(**options)
        dash_ext.log({"after": loss})
        losses.append(loss.item())
        rates.append(optimizer.param_groups[0]["lr"])

    for _ in range(2):
        # The first steps are checked for mistakes, and go the long way.
        for _ in range(50):
            step()
        surprise(model, optimizer, step)
    assert points("auto/loss") == points("before") == points("after") == list(enumerate(losses))
    assert values("auto/lr") == rates
    assert values("auto/step_time/backward")[:50] == [2**-10] * 50
    assert len(values("auto/step_time/forward")) == 102
    # Whether a real GPU keeps up depends on its load.
    has_short_way = internals.TELLS_OF_COMPILING and kind is not Nested and devices.name != "cuda"
    assert len(taken) >= 40 or not has_short_way


def clip_each_part(model, optimizer, x, y):
    for part, labels in zip(x.chunk(4), y.chunk(4), strict=True):
        (cross_entropy(model(part), labels) / 4).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.01)
    optimizer.step()


def take_the_inputs_gradient_first(model, optimizer, x, y):
    attacked = x.clone().requires_grad_()
    cross_entropy(model(attacked), y).backward(inputs=[attacked])
    cross_entropy(model(x), y).backward()
    optimizer.step()


def go_backward_in_two_parts(model, optimizer, x, y):
    hidden = model[:2](x)
    cut = hidden.detach().requires_grad_()
    cross_entropy(model[2](cut), y).backward()
    hidden.backward(cut.grad)
    optimizer.step()


def optimise_an_attack_first(model, optimizer, x, y):
    change = torch.zeros_like(x, requires_grad=True)
    attacker = torch.optim.Adam([change])
    for _ in range(3):
        (-cross_entropy(model(x + change), y)).backward()
        attacker.step()
    optimizer.zero_grad()
    cross_entropy(model(x), y).backward()
    optimizer.step()


@pytest.mark.parametrize(
    "step",
    [
        clip_each_part,
        take_the_inputs_gradient_first,
        go_backward_in_two_parts,
        optimise_an_attack_first,
    ],
)
def test_the_loss_is_the_batchs_however_the_passes_are_arranged(step):
    model, (x, y), expected = mlp(), data(), []
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(6):
        optimizer.zero_grad()
        with torch.no_grad():
            expected.append(cross_entropy(model(x), y).item())
        step(model, optimizer, x, y)
    assert [step for step, _ in points("auto/loss")] == list(range(6))
    assert values("auto/loss") == pytest.approx(expected)
    assert dash_ext.sessions().num_rows == 1


def test_optimizers_that_step_inside_the_backward_pass():
    model, (x, y), losses = mlp(), data(), []
    optimizers = {p: torch.optim.SGD([p], 0.1) for p in model.parameters()}
    for parameter in optimizers:
        parameter.register_post_accumulate_grad_hook(
            lambda p: optimizers[p].step() or optimizers[p].zero_grad()
        )
    for _ in range(3):
        losses.append(cross_entropy(model(x), y))
        losses[-1].backward()
    assert points("auto/loss") == [(n, loss.item()) for n, loss in enumerate(losses)]


def test_two_optimizers_made_together_and_used_one_after_the_other():
    model = mlp()
    optimizers = torch.optim.Adam(model.parameters()), torch.optim.SGD(model.parameters(), 0.1)
    losses = [loss for optimizer in optimizers for loss in train(model, optimizer)]
    assert points("auto/loss") == list(enumerate(losses))


def test_two_models_under_one_loss_record_it_once():
    first, second = nn.Linear(8, 8), mlp()
    optimizers = [torch.optim.SGD(model.parameters(), 0.1) for model in (first, second)]
    losses = train(lambda x: second(first(x)), optimizers[0], after=lambda _: optimizers[1].step())
    assert values("auto/loss") == losses
    assert [name for name in metric_names() if "loss" in name] == ["auto/loss"]


def test_a_teachers_time_is_not_a_wait_for_data(monkeypatch):
    clock, model, teacher = Clock(monkeypatch), mlp(), nn.Linear(8, 8).requires_grad_(False)
    teacher.register_forward_hook(clock.takes(2**-6))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    dash_ext.configure(layer_budget=0)
    train(lambda x: model(teacher(x)), optimizer, steps=12, after=clock.takes(2**-8))
    assert values("auto/step_time/data") == [2**-8] * 11


def test_of_threads_that_train_at_once_the_first_is_recorded():
    found, begun, done = {}, threading.Event(), threading.Event()

    def first():
        model = mlp()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        found["first"] = train(model, optimizer)
        begun.set()
        while not done.is_set():
            found["first"] += train(model, optimizer)

    thread = threading.Thread(target=first)
    thread.start()
    begun.wait()
    try:
        with pytest.warns(dash_ext.RecordingWarning, match="several threads"):
            train(nn.Linear(8, 3), steps=200)
    finally:
        done.set()
        thread.join()
    assert points("auto/loss") == list(enumerate(found["first"]))
    # Once it has ended, this thread is followed.
    losses = train(mlp())
    assert values("auto/loss") == losses
