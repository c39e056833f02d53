"""Watching never changes training. Each test has a process of its own, since hooks are global."""

from tests.support.processes import REPOSITORY, run_script

PRELUDE = """
import copy, gc, io, sys, warnings, weakref
warnings.simplefilter("error", UserWarning)
import dash_ext
"""


def run(tmp_path, code):
    run_script(tmp_path, PRELUDE + code, PYTHONPATH=str(REPOSITORY))


def test_torch_imported_after_us_is_followed_and_closing_restores_everything(tmp_path):
    run(
        tmp_path,
        """
session = dash_ext.start()
assert "torch" not in sys.modules
import torch
assert "torch._dynamo" not in sys.modules
assert "dash_ext" not in type(torch.__loader__).__module__ + type(torch.__spec__.loader).__module__
from tests.support.training import *
losses = train(mlp())
assert values("auto/loss") == losses
assert health("activation", 0)["1"]["shape"] == [64, 16]
session.close()

hooks = sys.modules["torch.optim.optimizer"], sys.modules["torch.nn.modules.module"]
assert not any(v for m in hooks for k, v in vars(m).items() if k.startswith("_global_"))
assert vars(nn.Module)["_compiled_call_impl"] is None
for function in (
    torch.autograd.backward,
    torch.optim.Optimizer.__init__,
    torch.amp.GradScaler.scale,
    torch.amp.GradScaler.step,
    torch.utils.data.dataloader._BaseDataLoaderIter.__next__,
):
    assert not hasattr(function, "__wrapped__"), function
assert not [f for f in sys.meta_path if "dash_ext" in type(f).__module__]
""",
    )


def test_results_files_copies_and_lifetimes_are_as_without_us(tmp_path):
    run(
        tmp_path,
        """
import random, numpy as np, torch
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset
from tests.support.training import *

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(True), nn.Dropout())
        self.attend = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(16, 3))

    def forward(self, x):
        x = self.attend(self.stem(x).view(-1, 4, 4)).flatten(1)
        return checkpoint(self.head, x, use_reentrant=False)

def run():
    torch.manual_seed(0), random.seed(0), np.random.seed(0)
    model, seen = Net(), []
    optimizer = torch.optim.AdamW(model.parameters())
    batches = DataLoader(TensorDataset(*data()), 16, shuffle=True, num_workers=2)
    for epoch in range(2):
        for x, y in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model.train()(x), y).backward()
            optimizer.step()
            # Between steps, when the next is about to be sampled.
            with torch.no_grad():
                seen.append(copy.deepcopy(model).eval()(x).tolist() + model.eval()(x).tolist())
            file = io.BytesIO()
            torch.save(model, file)
            assert b"dash_ext" not in file.getvalue()
            seen.append(len(file.getvalue()))
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seen.append(torch.jit.script(model.stem)(x).tolist())
    seen.append(torch.fx.symbolic_trace(model.stem)(x).tolist())
    seen.append([t.tolist() for t in loaded.state_dict().values()])
    seen += [torch.rand(1).item(), random.random(), np.random.rand()]
    gone = [weakref.ref(thing) for thing in (model, model.head[1].weight, optimizer)]
    gc.collect()
    del model, optimizer
    gc.collect()
    assert [reference() for reference in gone] == [None] * 3
    return seen

without = run()
dash_ext.configure(layer_budget=1)
dash_ext.start()
assert run() == without
assert len(values("auto/loss")) == 8
assert "attend.self_attn" in health("activation")
assert set(recording_of().metrics()["worker_id"].to_pylist()) == {"0"}

# Without the cycle collector too, and although we looked at this function's variables.
def deletes():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    train(model, optimizer)
    gone = weakref.ref(model), weakref.ref(model[0].weight)
    del model, optimizer
    assert [reference() for reference in gone] == [None, None]

gc.disable()
deletes()

def keeps_its_locals(size=3):
    settings = locals()
    train(mlp())
    assert settings["size"] == 3

keeps_its_locals()
""",
    )


def test_compiling_gets_no_more_graphs_breaks_or_recompiles(tmp_path):
    run(
        tmp_path,
        """
import torch
from torch._dynamo.utils import counters
from tests.support.training import *

class Called(nn.Sequential):
    # As in Transformers' layers; the compiler then traces torch's own `__call__`.
    def __call__(self, *args):
        return super().__call__(*args)

    def forward(self, x):
        return self[2](self[1](self[0](x)))

def compile(target, **options):
    return torch.compile(target, backend="aot_eager", **options)

def wrapper():
    return train(compile(nn.Sequential(Called(*mlp())), fullgraph=True), steps=6)

def after_eager_steps():
    model = nn.Sequential(Called(*mlp()))
    return train(model, steps=1) + train(compile(model, fullgraph=True), steps=5)

def one_block():
    model = nn.Sequential(nn.Linear(8, 8), Called(*mlp()))
    model[1].compile(backend="aot_eager", fullgraph=True)
    return train(model, steps=6)

def whole_step():
    model, (x, y) = mlp(), data()
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler("cpu")

    @compile
    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    return [step().item() for _ in range(6)]

def count(way):
    torch.manual_seed(0)
    torch.compiler.reset()
    counters.clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The .grad attribute")
        losses = way()
    stats = counters["stats"]
    breaks = sum(counters["graph_break"].values())
    return losses, stats["unique_graphs"], stats["calls_captured"], breaks

dash_ext.configure(layer_budget=1)
for way in (wrapper, after_eager_steps, one_block, whole_step):
    without = count(way)
    with dash_ext.start():
        found = count(way)
    assert found[:3] == without[:3] and found[3] <= without[3], (way, found, without)
    assert values("auto/loss") == without[0], way
    assert health("gradient") and health("update"), way
    rows = health("activation")
    if way is one_block:
        assert rows["0"]["std"] > 0 and "compiled" in rows[None]["reason"], rows
    else:
        assert "compiled" in rows[None]["reason"], way
    if way is wrapper:
        assert len(values("auto/step_time/forward")) == 6
        assert model_names() == ["Sequential"]
""",
    )
