import numpy as np
from playwright.sync_api import expect
from torch import nn

import dash_ext
from tests.support.lab import Lab, notebook_of, tab

LOAD = "%load_ext dash_ext\nimport dash_ext, numpy as np, torch\nfrom torch import nn"
MODEL = """
block = lambda: nn.Sequential(nn.Linear(8, 8), nn.ReLU())
model = nn.ModuleDict({
    "embed": nn.Embedding(100, 8),
    "blocks": nn.ModuleList(block() for _ in range(6)),
    "head": nn.Linear(8, 100),
})
model.head.weight = model.embed.weight
%dash model model
"""
TENSOR = """
x = np.arange(2 * 3 * 30, dtype="f4").reshape(2, 3, 30)
x[0, 1, 12], x[1, 2, 15] = np.nan, np.inf
%dash tensor x[:, :, 10:20]
"""


def row(view, path):
    return view.locator(f"[data-path='{path}']")


def test_model_and_tensor_outputs_can_be_explored(lab):
    opt_in = "display(torch.ones(2))\ndash_ext.configure(preview_outputs=True)\ntorch.ones(3)"
    lab.open(notebook_of(LOAD, MODEL, TENSOR, opt_in))
    lab.run_all()
    model, tensor = lab.output(1), lab.output(2)

    expect(model.get_by_role("group", name="Parameters")).to_contain_text("1,332")
    expect(row(model, "head.weight")).to_contain_text("tied to embed.weight")
    expect(row(model, "blocks.0")).to_contain_text("0–5×6Sequential432")
    model.screenshot(path=lab.screenshot("model-tree"))
    row(model, "blocks.0").get_by_role("button", name="×6").click()
    expect(row(model, "blocks.5")).to_contain_text("72")
    row(model, "blocks").get_by_role("button").click()
    expect(row(model, "blocks.5")).to_have_count(0)
    model.get_by_role("button", name="Options").click()
    model.get_by_label("Hide").fill("*.bias")
    expect(row(model, "head.bias")).to_have_count(0)
    expect(row(model, "head")).to_contain_text("100")
    model.get_by_label("Hide").fill("")
    model.get_by_label("Depth").fill("1")
    model.get_by_label("Order by").select_option("name")
    expect(model.locator(".dx-branch")).to_have_text(["blocks", "embed", "head"])
    model.get_by_label("Fewest parameters").fill("101")
    expect(model.locator(".dx-branch")).to_have_text(["blocks", "embed"])
    model.get_by_label("Fewest parameters").fill("")
    model.get_by_label("Depth").fill("")
    model.get_by_role("button", name="Treemap").click()
    expect(model.locator("text.slicetext", has_text="0–5 Sequential ×6")).to_be_visible()
    model.screenshot(path=lab.screenshot("model-treemap"))

    expect(tensor.locator(".dx-alert")).to_have_text(
        ["1 NaN", "1 +Inf", "first non-finite at [0, 1, 2]"]
    )
    facets = tensor.locator("canvas")
    expect(facets).to_have_count(2)
    box = facets.last.bounding_box()
    facets.last.hover(position={"x": box["width"] * 0.35, "y": box["height"] * 0.5})
    expect(tensor.get_by_role("figure", name="Heatmap")).to_contain_text("[1, 1, 3] = 133")
    expect(tensor.get_by_role("figure", name="Histogram")).to_be_visible()
    tensor.screenshot(path=lab.screenshot("tensor-preview"))

    expect(lab.output(3)).to_contain_text("tensor([1., 1.])")
    expect(lab.output(3).locator(".dx-headline")).to_contain_text("float32[3]")


def test_a_recorded_tensor_has_a_slider_and_shows_its_change(page):
    with dash_ext.start() as session:
        for step in (0, 10, 20):
            session.tensor("x", np.array([[1.0, 2.0], [3.0, 4.0]]) * (step + 1), step)
    page.goto(session.export("run.html").as_uri())
    view = page.locator(".dx-root")
    tab(view, "Tensors")
    expect(view.locator(".dx-values")).to_contain_text("84.")
    view.get_by_role("slider", name="Step").press("ArrowLeft")
    expect(view.locator(".dx-values")).to_contain_text("44.")
    view.get_by_label("Show change").check()
    expect(view).to_contain_text("Step 10 minus step 0")
    view.locator("canvas").hover(position={"x": 50, "y": 50})
    expect(view).to_contain_text("[1, 1] = 40")
    view.screenshot(path=Lab.screenshot("tensor-change"))


def test_ten_thousand_tensors_are_searched_and_a_weight_shows_its_preview(page):
    model = nn.Sequential(*(nn.Linear(2 + number % 7, 4) for number in range(5000)))
    nn.init.constant_(model[0].weight, 0.25)
    dash_ext.configure(weight_preview_seconds=0.2)
    with dash_ext.start() as session:
        session.watch(model)
    page.goto(session.export("run.html").as_uri())
    view = page.locator(".dx-root")
    tab(view, "Model")
    expect(view.locator(".dx-row")).to_have_count(200)
    row(view, "0.weight").get_by_role("button").click()
    expect(view.locator(".dx-row-detail")).to_contain_text("mean 0.25")
    view.screenshot(path=Lab.screenshot("model-weight"))
    view.get_by_label("Find a layer").fill("4999.w")
    expect(view.locator(".dx-row")).to_have_count(2)
    row(view, "4999.weight").get_by_role("button").click()
    expect(view.locator(".dx-row-detail")).to_contain_text("No preview of this tensor was recorded")
