"""Exports in the file browser, and the exported page."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import dash_ext
from dash_ext.store import metadata
from tests.support.lab import Lab, chart, tab

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def record(name="saved run"):
    with dash_ext.start(name, config={MARKUP: MARKUP, "seed": 2**63 + 1}) as session:
        session.watch({MARKUP: {"weight": np.ones((3, 4))}})
        session.tensor(MARKUP, np.eye(3))
        for step in range(50):
            session.log({"loss": 1 / (step + 1), MARKUP: step})
    return session


def test_double_click_opens_an_export_and_says_why_other_files_do_not(lab, monkeypatch):
    session = record()
    whole = session.export(lab.folder / "run.arrow").read_bytes()
    (lab.folder / "text.arrow").write_text("step,loss\n0,1\n")
    (lab.folder / "short.arrow").write_bytes(whole[: len(whole) // 2])
    pd.DataFrame({"loss": [1.0]}).to_feather(lab.folder / "other.arrow")
    with monkeypatch.context() as patch:
        patch.setattr(
            metadata,
            "labelled",
            lambda schema, *_: schema.with_metadata(
                {"dash_ext.format": "dash_ext", "dash_ext.version": "2"}
            ),
        )
        session.export(lab.folder / "newer.arrow")
    lab.visit()
    viewer = lab.page.locator(".dx-viewer > .dx-root:visible")

    def double_click(name):
        lab.page.locator(".jp-DirListing-item", has_text=name).dblclick()

    for name, cause in {
        "text.arrow": "text.arrow is not an Arrow file",
        "other.arrow": "not written by dash_ext",
        "newer.arrow": "newer format (version 2",
        "short.arrow": "short.arrow is cut short",
    }.items():
        double_click(name)
        expect(viewer.get_by_role("alert")).to_contain_text(cause)

    double_click("run.arrow")
    expect(viewer.locator(".dx-header")).to_contain_text("saved run")
    expect(chart(viewer, "loss")).to_have_attribute("data-points", "50")
    lab.layout_saved("dash-ext-viewer:" + f"{lab.name}/run.arrow")
    lab.reload()
    double_click("run.arrow")
    expect(chart(viewer, "loss")).to_have_attribute("data-points", "50")

    # The viewer never loads the file's content, so saving must not write that nothing over it.
    lab.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    assert (lab.folder / "run.arrow").read_bytes() == whole


def test_awkward_curves_are_drawn_on_both_scales(page):
    with dash_ext.start() as session:
        for step in range(26):
            values = {"flat": 1 + step % 2 * 1e-7, "tiny": 10.0**-step, "huge": 1e12**step}
            session.log(values | {"gaps": step if step % 2 else np.nan, "zero": 0, "nan": np.nan})
            session.log({"far": step}, 10**16 + step)
    page.goto(session.export("run.html").as_uri())
    view = page.locator(".dx-root")
    tab(view, "Metrics")
    for scale in ("Linear", "Log"):
        view.get_by_role("button", name=scale).click()
        expect(view.locator("canvas")).to_have_count(7)
        view.screenshot(path=Lab.screenshot(f"awkward-{scale.lower()}"))
    expect(chart(view, "gaps")).to_contain_text("13 NaN or Inf")
    expect(chart(view, "zero")).to_contain_text("values of 0 or less are not drawn")


def test_exported_page_needs_no_network_and_keeps_users_text_as_text(page):
    path = record(MARKUP).export("run.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    view = page.locator(".dx-root")
    expect(view.locator(".dx-header")).to_contain_text(MARKUP)
    for name in ("Metrics", "Tensors", "Environment", "Model"):
        tab(view, name)
        expect(view.get_by_role("tabpanel")).to_contain_text(MARKUP)
        expect(view.locator("img")).to_have_count(0)
    view.get_by_role("button", name="Treemap").click()
    expect(view.locator("text.slicetext", has_text=MARKUP)).to_have_count(1)
    tab(view, "Environment")
    expect(view.get_by_role("region", name="Config")).to_contain_text("9223372036854775809")
    assert [url for url in requests if not url.startswith("blob:")] == [path.as_uri()]
