"""`%dash` and the widgets in a cell's output."""

from playwright.sync_api import expect

import dash_ext
from tests.browser.test_panel import ENDLESS, start
from tests.support.lab import Lab, chart, example, grows, notebook_of, tab
from tests.support.processes import wait_for
from tests.support.server import Server


def test_zoom_and_tab_survive_updates_and_the_end_of_the_cell(lab):
    lab.open(notebook_of(start("zoom"), "%dash\n" + ENDLESS))
    lab.run_all()
    output = lab.output(1)
    tab(output, "Metrics")
    grows(output, "loss")
    figure = chart(output, "loss")
    box = figure.locator(".u-over").bounding_box()
    middle = box["y"] + box["height"] / 2
    lab.page.mouse.move(box["x"] + box["width"] * 0.1, middle)
    lab.page.mouse.down()
    lab.page.mouse.move(box["x"] + box["width"] * 0.5, middle, steps=4)
    lab.page.mouse.up()
    expect(figure.get_by_role("button", name="Reset zoom")).to_be_visible()
    pixels = figure.locator("canvas").evaluate("c => c.toDataURL()")

    points = int(figure.get_attribute("data-points"))
    lab.page.wait_for_function(
        "([f, n]) => f.dataset.points > n + 100", arg=[figure.element_handle(), points]
    )
    lab.command("notebook:interrupt-kernel")
    lab.finished(1)
    expect(output.get_by_role("tab", name="Metrics")).to_have_attribute("aria-selected", "true")
    assert figure.locator("canvas").evaluate("c => c.toDataURL()") == pixels
    figure.get_by_role("button", name="Reset zoom").click()
    assert figure.locator("canvas").evaluate("c => c.toDataURL()") != pixels

    lab.command("kernelmenu:shutdown")
    root = lab.folder / "dash_sessions"
    expect(output.locator(".dx-header")).to_contain_text("interrupted")
    wait_for(lambda: dash_ext.sessions(root)["status"].to_pylist() == ["interrupted"])


def test_a_saved_notebook_shows_the_run_without_its_files(lab):
    loop = "for step in range(300):\n    dash_ext.log({'loss': 1 / (step + 1)})"
    lab.open(notebook_of(start("kept") + "%dash", loop))
    lab.run_all()
    lab.finished(1)
    expect(chart(lab.output(0), "loss")).to_have_attribute("data-points", "300")
    lab.save()
    lab.page.goto("about:blank")
    lab.server.stop_kernels()
    (lab.folder / "dash_sessions").rename(lab.server.root.parent / lab.name)
    lab.visit("train.ipynb")
    expect(lab.output(0).get_by_role("img", name="loss: 0.003333")).to_be_visible()


def test_a_session_that_the_server_cannot_see_is_shown_through_the_kernel(lab, tmp_path):
    outside = f"%load_ext dash_ext\nimport dash_ext\ndash_ext.start('far', root={str(tmp_path)!r})"
    lab.open(notebook_of(outside, "%dash\n" + ENDLESS))
    lab.run_all()
    output = lab.output(1)
    grows(output, "loss")
    expect(output.locator(".dx-picture")).to_be_hidden()
    lab.notebook.get_by_title("Open the training dashboard").click()
    expect(lab.panel).to_contain_text("outside the folders that the server serves")

    lab.cell(0).click()
    lab.command("notebook:interrupt-kernel")
    lab.finished(1)
    lab.save()
    lab.page.goto("about:blank")
    lab.server.stop_kernels()
    lab.visit("train.ipynb")
    expect(output.get_by_role("img", name="loss:")).to_be_visible()
    expect(output.get_by_text("model not found")).to_be_hidden()


def test_widgets_are_live_without_the_server_extension(tmp_path, page):
    with Server(tmp_path, "--ServerApp.jpserver_extensions=dash_ext=False") as server:
        assert server.request("dash_ext/api/sessions")[0] == 404
        lab = Lab(server, page)
        lab.open(example("numpy.ipynb", STEPS=10**9))
        lab.run_all()
        dashboard = lab.output(3).locator(".dx-root").first
        grows(dashboard, "loss")
        row = lab.output(3).locator(".widget-hbox")
        grows(row, "cpu memory")
        expect(row.locator(".dx-headline")).to_contain_text("float64[48, 48]")
        left, right = (view.bounding_box() for view in row.locator(".dx-root").all())
        assert left["y"] == right["y"]
        assert min(left["width"], right["width"]) > 300

        tab(dashboard, "Model")
        expect(dashboard.get_by_role("group", name="Parameters")).to_contain_text("771")
        dashboard.get_by_role("button", name="Treemap").click()
        expect(dashboard.locator("text.slicetext", has_text="hidden")).to_be_visible()
        lab.is_running(4)
        lab.notebook.get_by_title("Open the training dashboard").click()
        expect(lab.panel.get_by_role("alert")).to_contain_text("server extension does not answer")
