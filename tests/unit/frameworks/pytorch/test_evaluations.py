"""Validation curves that no call asked for, against what the loops themselves compute."""

import copy
import json

import pytest
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy, cross_entropy, l1_loss, mse_loss, nll_loss
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

import dash_ext
from dash_ext.capture.sessions.lifecycle import lifecycle
from tests.support.training import data, metric_names, mlp, points, recording_of, values

pytestmark = pytest.mark.every_device

X, Y = data(rows=200)
A, B, C = slice(100), slice(100, 150), slice(150, None)


@pytest.fixture(autouse=True)
def _recording():
    torch.manual_seed(0)
    lifecycle.record_everything()


def loader(rows, size=16):
    return DataLoader(TensorDataset(X[rows], Y[rows]), size)


def fit(model, after, loss=cross_entropy, batches=None, epochs=3, targets=Y):
    """Four steps an epoch. Returns what `after` has returned for each."""
    optimizer, told = torch.optim.SGD(model.parameters(), 0.1), []
    for _ in range(epochs):
        model.train()
        for x, y in batches or zip(X[A].split(25), targets[A].split(25), strict=True):
            optimizer.zero_grad()
            loss(model(x), y).backward()
            optimizer.step()
        model.eval()
        told.append(after())
    return told


def exact(model, rows):
    """By a copy, which is no trained model."""
    with torch.no_grad():
        scores = copy.deepcopy(model)(X[rows])
    share = (scores.argmax(1) == Y[rows]).float().mean()
    return -scores.log_softmax(1).gather(1, Y[rows, None]).mean().item(), share.item()


def curves():
    return {name for name in metric_names() if "val" in name}


def assert_curve(told, end=""):
    losses, shares = zip(*told, strict=True)
    assert [step for step, _ in points(f"auto/val_loss{end}")] == [3, 7, 11]
    assert values(f"auto/val_loss{end}") == pytest.approx(losses, rel=1e-5)
    assert values(f"auto/val_accuracy{end}") == pytest.approx(shares)


def by_loader(model):
    for x, y in loader(B):
        cross_entropy(model(x), y)


def summed_by_a_module(model):
    for x, y in loader(B):
        nn.CrossEntropyLoss(reduction="sum")(model(x), y)


def by_slices(model):
    for x, y in zip(X[B].split(16), Y[B].split(16), strict=True):
        cross_entropy(model(x), y)


def in_one_batch(model):
    cross_entropy(model(X[B].clone()), Y[B])


def after_a_log_softmax_and_a_cast(model):
    for x, y in loader(B):
        nll_loss(model(x).double().log_softmax(1), y)


def of_all_outputs_at_the_end(model):
    cross_entropy(torch.cat([model(x) for x, _ in loader(B)]), Y[B])


def part_by_part(model):
    for x, y in loader(B):
        cross_entropy(model[2](model[1](model[0](x))), y)


def fetching_one_ahead(model):
    batches = iter(loader(B))
    ahead = next(batches)
    while ahead is not None:
        (x, y), ahead = ahead, next(batches, None)
        cross_entropy(model(x), y)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize(
    "evaluate",
    [
        by_loader,
        summed_by_a_module,
        by_slices,
        in_one_batch,
        after_a_log_softmax_and_a_cast,
        of_all_outputs_at_the_end,
        part_by_part,
        fetching_one_ahead,
    ],
)
def test_one_point_for_each_evaluation_weighted_by_samples(evaluate, mode):
    model = mlp()

    def after():
        with mode():
            evaluate(model)
        return exact(model, B)

    assert_curve(fit(model, after))
    assert curves() == {"auto/val_loss", "auto/val_accuracy"}


def score(model, test_loader):
    with torch.no_grad():
        for x, y in test_loader:
            cross_entropy(model(x), y)


def test_two_held_out_sets_have_two_curves_and_the_training_set_none():
    model, training, validation, hard_cases = mlp(), loader(A, 25), loader(B), loader(C)
    other_view_of_it = loader(A)

    def after():
        for batches in (training, other_view_of_it, validation, hard_cases):
            score(model, batches)
        return exact(model, B), exact(model, C)

    first, second = zip(*fit(model, after, batches=training), strict=True)
    assert len(curves()) == 4
    assert_curve(first)
    assert_curve(second, "/hard_cases")


def test_samplers_that_share_one_data_set():
    model, whole = mlp(), TensorDataset(X, Y)
    training, validation = (
        DataLoader(whole, 25, sampler=SubsetRandomSampler(range(200)[rows])) for rows in (A, B)
    )
    assert_curve(fit(model, lambda: score(model, validation) or exact(model, B), batches=training))


def test_sets_that_are_told_apart_by_a_word():
    model, rows = mlp(), {"train": slice(50, 60), "val": B, "test": C}

    @torch.no_grad()
    def estimate():
        for split in rows:
            for x, y in zip(X[rows[split]].split(10), Y[rows[split]].split(10), strict=True):
                cross_entropy(model(x + 0), y)

    told = fit(model, lambda: estimate() or (exact(model, B), exact(model, C)))
    assert_curve([first for first, _ in told])
    assert_curve([second for _, second in told], "/test")


def test_a_graph_networks_loss_over_the_nodes_that_are_held_out():
    model, idx_train, idx_val = mlp(), torch.arange(100), torch.arange(100, 150)
    optimizer, told = torch.optim.SGD(model.parameters(), 0.1), []
    for _ in range(3):
        for _ in range(4):
            optimizer.zero_grad()
            cross_entropy(model.train()(X)[idx_train], Y[idx_train]).backward()
            optimizer.step()
        output = model.eval()(X)
        cross_entropy(output[idx_val], Y[idx_val])
        told.append(exact(model, B))
    assert_curve(told)


def predictions(model, x):
    model(X[B]).argmax(1)


def generation(model, x):
    for _ in range(5):
        x = model(x).repeat(1, 3)[:, :8]


def a_copys_loss(model, x):
    twin = copy.deepcopy(model)
    model(X[B])
    cross_entropy(twin(X[B]), Y[B])


def a_baselines_loss(model, x):
    model(X[B])
    cross_entropy(torch.full((50, 3), 0.25), Y[B])


def the_whole_training_set(model, x):
    cross_entropy(model(X[A].flip(0)), Y[A].flip(0))


def losses_that_are_masked_later(model, x):
    cross_entropy(model(X[B]), Y[B], reduction="none")


def an_attack(model, x):
    with torch.enable_grad():
        cross_entropy(model(X[B].clone().requires_grad_()), Y[B]).backward()


@pytest.mark.parametrize(
    "use",
    [
        predictions,
        generation,
        a_copys_loss,
        a_baselines_loss,
        the_whole_training_set,
        losses_that_are_masked_later,
        an_attack,
    ],
)
def test_what_is_no_evaluation(use):
    model = mlp()
    fit(model, torch.no_grad()(lambda: use(model, X[:4])))
    assert curves() == set()


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("kept", [False, True])
def test_a_look_at_each_training_batch_is_none(when, kept):
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step, (x, y) in enumerate(loader(slice(192))):
        for turn in ("before", "step", "after"):
            if turn == "step":
                optimizer.zero_grad()
                cross_entropy(model(x if kept else x * 1), y).backward()
                optimizer.step()
            elif turn == when and step % 3 == 2:
                with torch.no_grad():
                    cross_entropy(model(x * 1), y)
    assert curves() == set()


def test_a_target_network_and_a_trained_teacher_are_none():
    teacher, student = mlp(), mlp()
    fit(teacher, lambda: None)
    optimizer = torch.optim.SGD(student.parameters(), 0.1)
    for x in X.split(25):
        with torch.no_grad():
            target = student(x.flip(0)) + teacher(x)
        optimizer.zero_grad()
        mse_loss(student(x), target).backward()
        optimizer.step()
    assert curves() == set()


def test_training_in_eval_mode_is_none():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step, (x, y) in enumerate(loader(slice(None))):
        model.train(step < 6)
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        optimizer.step()
    assert curves() == set()
    assert len(values("auto/loss")) == 13


def test_of_several_measures_the_one_that_is_trained_on_counts():
    model, targets = nn.Linear(8, 1), X.sum(1)

    @torch.no_grad()
    def after():
        output = model(X[B]).squeeze(1)
        l1_loss(output, targets[B])
        return mse_loss(output, targets[B]).item()

    told = fit(model, after, lambda output, y: mse_loss(output[:, 0], y), targets=targets)
    assert values("auto/val_loss") == pytest.approx(told)
    assert curves() == {"auto/val_loss"}
    assert "auto/accuracy" not in metric_names()


def test_one_term_of_an_autoencoders_loss_is_not_taken_for_it():
    class Autoencoder(nn.Linear):
        def forward(self, x):
            code = super().forward(x)
            return code.sigmoid(), code

    def loss(output, x):
        return binary_cross_entropy(output[0], x) + output[1].exp().mean()

    model, pictures = Autoencoder(8, 8), X.sigmoid()
    fit(model, torch.no_grad()(lambda: loss(model(X[B]), pictures[B])), loss, targets=pictures)
    assert curves() == set()


@pytest.mark.parametrize("form", [dict, tuple])
def test_a_loss_that_the_model_returns(form):
    class Whole(nn.Sequential):
        def forward(self, x, labels):
            scores = super().forward(x)
            found = {"scores": scores, "loss": cross_entropy(scores, labels)}
            return found if form is dict else tuple(found.values())

    model, told = Whole(*mlp()), []
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        for x, y in loader(A, 25):
            optimizer.zero_grad()
            model(x=x, labels=y)["loss" if form is dict else 1].backward()
            optimizer.step()
        with torch.no_grad():
            for x, y in loader(B):
                model(x=x, labels=y)
        told.append(exact(nn.Sequential(*model), B))
    assert_curve(told)


def test_ignored_targets_count_nowhere():
    model, padded = mlp(), torch.where(torch.arange(200) % 50 < 20, -100, Y)

    @torch.no_grad()
    def after():
        for x, y in zip(X[B].split(10), padded[B].split(10), strict=True):
            cross_entropy(model(x), y)
        return exact(model, slice(120, 150))

    assert_curve(fit(model, after))


def test_a_second_evaluation_after_the_last_step_and_an_interrupted_one_add_nothing():
    model, validation = mlp(), loader(B)
    told = fit(model, lambda: score(model, validation) or exact(model, B))
    model[0].reset_parameters()
    score(model, validation)
    assert_curve(told)
    fit(model, lambda: score(model, [next(iter(validation))]), epochs=1)
    lifecycle.pause()
    assert_curve(told)


@pytest.mark.parametrize("parts", [1, 4])
@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("device", ["behind", "keeping up"])
def test_every_training_step_has_its_accuracy(request, parts, smoothing, device):
    if device == "keeping up":
        request.getfixturevalue("keeping_up")
    model, shares = mlp(), []
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    dash_ext.configure(layer_budget=0)
    for _ in range(12):
        optimizer.zero_grad()
        shares.append(exact(model, A)[1])
        for x, y in zip(X[A].chunk(parts), Y[A].chunk(parts), strict=True):
            (cross_entropy(model(x), y, label_smoothing=smoothing) / parts).backward()
        optimizer.step()
    assert values("auto/accuracy") == pytest.approx(shares)


def test_overfitting_is_found_without_a_call_and_names_the_best_step():
    model, noisy = mlp(128), torch.where(torch.rand(200) < 0.3, torch.randint(3, (200,)), Y)
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.01), {}
    for step in range(200):
        optimizer.zero_grad()
        cross_entropy(model(X[A]), noisy[A]).backward()
        optimizer.step()
        if step % 5 == 4:
            with torch.no_grad():
                losses[step] = cross_entropy(model(X[B]), Y[B]).item()
    (finding,) = recording_of().findings()
    assert (finding.rule, finding.subject) == ("overfitting", "auto/val_loss")
    assert finding.step == min(losses, key=losses.get)


@pytest.mark.cpu_only
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchs_losses_are_as_they_were_afterwards_and_can_be_scripted_meanwhile():
    native, model = torch._C._nn.cross_entropy_loss, mlp()
    fit(model, lambda: score(model, loader(B)), epochs=1)
    assert torch._C._nn.cross_entropy_loss is not native
    scripted = torch.jit.script(nn.CrossEntropyLoss())
    assert scripted(X[:4], Y[:4]) == cross_entropy(X[:4], Y[:4])
    dash_ext.configure(automatic=False)
    assert torch._C._nn.cross_entropy_loss is native


def matrices():
    rows = recording_of(lifecycle.latest).media().to_pylist()
    assert {row["name"] for row in rows} <= {"auto/val_confusion"}
    return {row["step"]: json.loads(row["data"])["counts"] for row in rows}


def counted(true, predicted, classes):
    pairs = list(zip(true.tolist(), predicted.tolist(), strict=True))
    return [[pairs.count((row, column)) for column in range(classes)] for row in range(classes)]


def test_a_classifier_gets_a_confusion_matrix_without_its_ignored_targets():
    model, targets = mlp(), Y[B].masked_fill(torch.arange(50) < 7, -100)

    @torch.no_grad()
    def validate():
        for x, y in DataLoader(TensorDataset(X[B], targets), 16):
            cross_entropy(model(x), y)
        scores = copy.deepcopy(model)(X[B])
        return counted(targets, scores.argmax(1), scores.shape[1])

    assert list(zip([3, 7, 11], fit(model, validate), strict=True)) == list(matrices().items())


@pytest.mark.parametrize("are_classes", [True, False])
def test_a_binary_classifier_gets_one_unless_its_targets_are_shares(are_classes):
    model = nn.Linear(X.shape[1], 1)
    targets = (X[:, :1] > 0).float() if are_classes else X[:, :1].sigmoid()
    loss = nn.BCEWithLogitsLoss()

    @torch.no_grad()
    def validate():
        loss(model(X[B]), targets[B])
        return counted(targets[B, 0], copy.deepcopy(model)(X[B])[:, 0] > 0, 2)

    told = fit(model, validate, loss, targets=targets)
    assert list(matrices().values()) == (told if are_classes else [])
