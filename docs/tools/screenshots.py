"""Run the examples in JupyterLab and photograph them: `python -m docs.tools.screenshots`.

The pictures that the docs show go to docs/images. Every view, light and dark, wide and narrow,
goes to test-results/screenshots, to be looked over after a change to the front end. A scene's name,
such as `pictures`, takes only that one's.
"""

import itertools
import shutil
import sys
import tempfile

from playwright.sync_api import expect, sync_playwright

from dash_ext.store.files import annotations
from dash_ext.store.index import catalog
from tests.support import chromium
from tests.support.lab import Lab, chart, example, grows, point, tab
from tests.support.made_up.jobs import Job
from tests.support.made_up.sessions import eventful
from tests.support.made_up.sweeps import sweep
from tests.support.processes import REPOSITORY
from tests.support.server import Server

IMAGES = REPOSITORY / "docs" / "images"
ALL = REPOSITORY / "test-results" / "screenshots"
TABS = (
    *("Overview", "Metrics", "Media", "Layers", "Memory"),
    *("Model", "Tensors", "Hardware", "Environment"),
)


def photograph_tabs(lab, view, prefix):
    for name in TABS:
        tab(view, name)
        expect(view.get_by_text("Reading the recording")).to_have_count(0)
        lab.page.mouse.move(0, 0)
        for plot in view.locator(".dx-plot").all()[:2]:
            # A chart that is off screen is not drawn.
            plot.scroll_into_view_if_needed()
            expect(plot.locator("canvas")).to_be_visible()
        view.screenshot(path=ALL / f"{prefix}-{name.lower()}.png")
    tab(view, "Overview")


def photograph(lab, theme):
    page = lab.page
    lab.open(example("quickstart.ipynb", EPOCHS=100_000), "quickstart.ipynb")
    lab.command("application:toggle-left-area")
    lab.run_all()
    output = lab.output(3).locator(".dx-root")
    page.wait_for_function(
        "document.querySelector('figure[aria-label=\"auto/loss\"]')?.dataset.points > 1500",
        timeout=60_000,
    )
    lab.notebook.get_by_title("Open the training dashboard").click()
    tab(lab.panel, "Tensors")
    expect(lab.panel.locator("canvas").first).to_be_visible()
    grows(output, "auto/loss")
    output.evaluate("element => element.scrollIntoView({block: 'end'})")
    page.screenshot(path=(IMAGES if theme == "light" else ALL) / "lab.png")
    lab.command("notebook:interrupt-kernel")
    lab.finished(3)

    photograph_tabs(lab, output, f"{theme}-cell")
    page.set_viewport_size({"width": 900, "height": 1000})
    photograph_tabs(lab, lab.panel, f"{theme}-narrow")
    page.set_viewport_size({"width": 1700, "height": 900})
    page.get_by_role("tab", name="Training dashboard").click()
    lab.command("application:toggle-mode")
    photograph_tabs(lab, lab.panel, f"{theme}-wide")
    tab(lab.panel, "Model")
    lab.panel.get_by_role("button", name="Treemap").click()
    expect(lab.panel.locator("text.slicetext").first).to_be_visible()
    lab.panel.screenshot(path=ALL / f"{theme}-wide-treemap.png")


def photograph_mistake(lab, theme):
    """The tour's first mistake, after a click on its line."""
    notebook = example("diagnoses.ipynb")
    notebook.cells = [cell for cell in notebook.cells if cell.id in ("load", "data", "wiring")]
    lab.page.set_viewport_size({"width": 1080, "height": 1400})
    lab.open(notebook)
    lab.command("application:toggle-left-area")
    lab.run_all()
    expect(lab.output(2).locator(".dx-finding")).to_be_visible(timeout=60_000)
    lab.finished(2)
    lab.output(2).get_by_role("button", name="Cell [3], line 5").click()
    lab.page.mouse.move(0, 0)
    cell, finding = (
        one.bounding_box() for one in (lab.cell(2), lab.cell(2).locator(".dx-finding"))
    )
    clip = cell | {"height": finding["y"] + finding["height"] + 6 - cell["y"]}
    lab.page.screenshot(path=(IMAGES if theme == "light" else ALL) / "mistake.png", clip=clip)


def photograph_layers(lab, theme):
    """A loop that calls nothing, on a network so deep that its gradients vanish."""
    notebook = example("untouched.ipynb", EPOCHS=20, DEPTH=12, ACTIVATION="Sigmoid")
    # So that a few seconds give as many passes as a few minutes would.
    notebook.cells[1].source += "\nimport dash_ext\ndash_ext.configure(layer_budget=0.2);"
    lab.open(notebook)
    lab.run_all()
    lab.finished(2)
    lab.finished(3)
    lab.notebook.get_by_title("Open the training dashboard").click()
    lab.page.get_by_role("tab", name="Training dashboard").click()
    lab.command("application:toggle-mode")
    lab.page.set_viewport_size({"width": 2400, "height": 2400})
    view = lab.panel.locator(".dx-root")
    tab(view, "Layers")
    view.get_by_role("button", name="22.weight").click()
    for width in (400, 700, 1600):
        view.evaluate("(element, width) => element.style.width = `${width}px`", width)
        for name in ("Overview", "Metrics", "Layers"):
            tab(view, name)
            lab.page.mouse.move(0, 0)
            expect(view.locator(".dx-plot canvas").first).to_be_visible()
            view.screenshot(path=ALL / f"{theme}-{width}-untouched-{name.lower()}.png")
        if (theme, width) == ("light", 700):
            view.screenshot(path=IMAGES / "layers.png")


def photograph_sessions(lab, theme):
    """The table of a sweep, and a comparison of its seeds."""
    paths = sweep(lab.folder / "dash_sessions")
    annotations.change(paths["lr0.01-seed0"], {"tags": ["best", "paper"], "note": "Figure 2"})
    annotations.change(paths["lr0.1-seed2"], {"note": "Stopped early: the node was taken back"})
    lab.visit()
    lab.command("dash-ext:open", table=True)
    lab.command("application:toggle-mode")
    lab.page.set_viewport_size({"width": 2400, "height": 1000})
    view = lab.panel.locator(".dx-panel")

    def press(name):
        view.get_by_role("button", name=name, exact=True).click()

    def photograph_widths(name, height):
        for width in (400, 700, 1600):
            size = f"width: {width}px; height: {height if width > 400 else 760}px"
            view.evaluate("(element, size) => element.style = size", size)
            lab.page.mouse.move(0, 0)
            view.screenshot(path=ALL / f"{theme}-{width}-{name}.png")

    view.get_by_role("searchbox").fill("seed lr>0")
    view.get_by_role("checkbox", name="Select all").check()
    photograph_widths("sessions", 380)
    view.evaluate("element => element.style = 'width: 1000px; height: 340px'")
    view.screenshot(path=(IMAGES if theme == "light" else ALL) / "sessions.png")
    for button, name in (("Edit lr0.01-seed0", "edit"), ("Columns",) * 2, ("Delete",) * 2):
        press(button)
        view.get_by_role("dialog").screenshot(path=ALL / f"{theme}-dialog-{name.lower()}.png")
        lab.page.keyboard.press("Escape")
    press("Compare")
    expect(view.locator("canvas").first).to_be_visible()
    photograph_widths("compare", 480)
    press("Mean of seeds")
    photograph_widths("seeds", 480)
    view.evaluate("element => element.style = 'width: 1000px; height: 390px'")
    view.screenshot(path=(IMAGES if theme == "light" else ALL) / "seeds.png")
    press("Differences")
    photograph_widths("differences", 480)
    for path in paths.values():
        catalog.delete_session(path)


def photograph_charts(lab, theme):
    """A resumed run with a spike and a NaN, written without a kernel."""
    path = eventful(lab.folder / "dash_sessions")
    lab.page.set_viewport_size({"width": 2400, "height": 2200})
    lab.visit()
    lab.command("dash-ext:open", path=str(path.relative_to(lab.server.root)))
    view = lab.panel.locator(".dx-root")
    tab(view, "Metrics")
    view.get_by_label("Smoothing").select_option("0.99")
    chart(view, "optim/lr").get_by_role("button", name="Pin").click()
    chart(view, "loss").get_by_role("button", name="Pin").click()
    for width in (400, 1600, 700):
        view.evaluate("(element, width) => element.style.width = `${width}px`", width)
        for name in ("Overview", "Metrics"):
            tab(view, name)
            if name == "Metrics":
                view.get_by_label("Show abandoned").check()
            point(chart(view, "loss"), 0.7)
            view.screenshot(path=ALL / f"{theme}-{width}-charts-{name.lower()}.png")
    if theme == "light":
        view.screenshot(path=IMAGES / "charts.png")
    with lab.page.expect_download() as download:
        chart(view, "loss").get_by_role("button", name="Save as an image").click()
    download.value.save_as(ALL / f"{theme}-saved-chart.png")
    catalog.delete_session(path)


def photograph_pictures(lab, theme):
    """A classifier's wrong answers, and its sweep."""
    folder = IMAGES if theme == "light" else ALL
    lab.page.set_viewport_size({"width": 1300, "height": 1400})
    lab.open(example("pictures.ipynb"))
    lab.command("application:toggle-left-area")
    lab.run_all()
    expect(lab.cell(5).locator("table")).to_be_visible(timeout=180_000)
    view = lab.output(2).locator(".dx-root")
    view.scroll_into_view_if_needed()
    tab(view, "Media")
    expect(view.get_by_role("table", name="Confusion matrix")).to_be_visible()
    view.screenshot(path=folder / "media.png")
    lab.command("dash-ext:open", table=True)
    lab.panel.get_by_role("searchbox").fill("tag=sweep")
    lab.panel.get_by_role("checkbox", name="Plots").check()
    lab.command("application:toggle-mode")
    view = lab.panel.locator(".dx-panel")
    view.evaluate("element => element.style = 'width: 1200px; height: 660px'")
    expect(view.locator(".axis-title").first).to_be_visible()
    axis = view.locator(".axis-brush .background").last
    axis.drag_to(axis, source_position={"x": 5, "y": 2}, target_position={"x": 5, "y": 30})
    expect(view.locator("tr[data-selected=true]").first).to_be_attached()
    view.screenshot(path=folder / "sweep.png")
    lab.server.stop_kernels()
    shutil.rmtree(lab.folder)


def photograph_workers(lab, theme):
    """A job with a slow rank, written without its processes."""
    job = Job(lab.folder / "dash_sessions", 8, name="pretraining")
    job.train(400, slow={5: 0.03})
    lab.page.set_viewport_size({"width": 2400, "height": 1400})
    lab.visit()
    lab.command("dash-ext:open", path=str(job.close().relative_to(lab.server.root)))
    view = lab.panel.locator(".dx-root")
    for width in (400, 1600, 820):
        view.evaluate("(element, width) => element.style.width = `${width}px`", width)
        for name in ("Overview", "Metrics", "Workers"):
            tab(view, name)
            lab.page.mouse.move(0, 0)
            expect(view.locator(".dx-plot canvas").first).to_be_visible()
            view.screenshot(path=ALL / f"{theme}-{width}-job-{name.lower()}.png")
    if theme == "light":
        view.screenshot(path=IMAGES / "workers.png")
    catalog.delete_session(job.path)


def main():
    with tempfile.TemporaryDirectory() as home, Server(home) as server, sync_playwright() as driver:
        browser = chromium.launch(driver)
        scenes = (photograph_sessions, photograph_charts, photograph_workers)
        scenes += (photograph_mistake, photograph, photograph_layers, photograph_pictures)
        scenes = [one for one in scenes if one.__name__.endswith((*sys.argv[1:],) or "")]
        for scene, theme in itertools.product(scenes, ("light", "dark")):
            page = browser.new_page(viewport={"width": 1500, "height": 900}, color_scheme=theme)
            page.on("pageerror", lambda error: print("Error in the page:", error))
            scene(Lab(server, page), theme)
            page.close()
            server.stop_kernels()


if __name__ == "__main__":
    main()
