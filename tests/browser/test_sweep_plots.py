"""A sweep's parallel coordinates and its scatter plot."""

import itertools
import shutil

from playwright.sync_api import expect

from tests.support.made_up.sweeps import record

MARKUP = "<b>x</b>"


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def centre(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_brushing_selects_sessions(lab):
    root, page = lab.folder / "dash_sessions", lab.page
    for n, (rate, kind) in enumerate(itertools.product((1e-4, 1e-3, 1e-2), ("adam", MARKUP))):
        values = {"sweep_loss": [2.0, 1 - n / 10]}
        record(root, f"run {n}", values, {"rate": rate, "kind": kind}, tags=lab.name)
    lab.visit()
    columns = '["config:rate", "config:kind", "last:sweep_loss"]'
    page.evaluate("columns => localStorage.setItem('dash-ext:columns', columns)", columns)
    lab.command("dash-ext:open", table=True)
    lab.panel.get_by_role("searchbox", name="Filter").fill(f"tag={lab.name}")
    lab.panel.get_by_role("checkbox", name="Plots").check()
    parallel = lab.panel.get_by_role("img", name="Parallel coordinates plot")
    scatter = lab.panel.get_by_role("img", name="Scatter plot")
    selected = lab.panel.locator("tr[data-selected=true] th button")

    expect(parallel.locator(".axis-title")).to_have_text(["rate (log)", "kind", "last sweep_loss"])
    expect(parallel.locator(".tick text").filter(has_text=MARKUP)).to_have_count(1)
    x, _ = centre(parallel.locator(".axis-brush .background").first)
    _, y = centre(parallel.locator(".tick text").filter(has_text="0.001"))
    drag(page, (x, y - 20), (x, y + 20))
    expect(selected).to_have_text(["run 3", "run 2"])
    page.screenshot(path=lab.screenshot("sweep-light"))

    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    lab.panel.get_by_role("combobox", name="Setting").select_option("config:kind")
    lab.panel.get_by_role("combobox", name="Metric").select_option("min:sweep_loss")
    expect(scatter.locator(".ytitle")).to_have_text("min sweep_loss")
    expect(scatter.locator(".xtick")).to_have_text([MARKUP, "adam"])
    expect(parallel.locator(".axis-title")).to_have_count(4)
    # The newest session is listed first.
    x, y = centre(scatter.locator(".point").nth(1))
    drag(page, (x - 30, y - 12), (x + 12, y + 12))
    expect(selected).to_have_text(["run 4"])
    page.screenshot(path=lab.screenshot("sweep-dark"))

    lab.panel.evaluate("panel => panel.querySelector('.dx-panel').style.width = '400px'")
    page.wait_for_function("plot => plot._fullLayout.width < 400", arg=scatter.element_handle())
    expect(selected).to_have_text(["run 4"])
    lab.panel.locator(".dx-panel").screenshot(path=lab.screenshot("sweep-narrow"))
    shutil.rmtree(root)
