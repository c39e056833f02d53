import os
import re
import signal

import nbformat
import pytest
from playwright.sync_api import expect

import dash_ext
from tests.support.lab import Lab, grows, notebook_of
from tests.support.server import Server

ENDLESS = """\
import itertools, time
for step in itertools.count():
    dash_ext.log({"loss": 1 / (step + 1)})
    time.sleep(0.01)
"""


def start(name):
    return f"%load_ext dash_ext\nimport dash_ext\n%dash new {name}\n"


def test_launcher_and_palette_open_the_panel_which_lists_sessions(lab):
    for name in ("first run", "second run"):
        with dash_ext.start(name, root=lab.folder / "dash_sessions") as session:
            session.log({name: 1})
    lab.visit()
    lab.page.locator(".jp-LauncherCard", has_text="Training dashboard").click()
    sessions = lab.panel.get_by_role("navigation", name="Sessions")
    sessions.get_by_role("button", name="first run").click()
    expect(lab.panel.get_by_role("figure", name="first run")).to_be_visible()

    lab.layout_saved("dash_sessions")
    lab.reload()
    expect(lab.panel.locator(".dx-header")).to_contain_text("first run")

    lab.page.get_by_role("tab", name="Training dashboard").locator(
        ".lm-TabBar-tabCloseIcon"
    ).click()
    expect(lab.panel).to_have_count(0)
    # The launcher takes the focus, which would close the palette.
    lab.page.wait_for_function("document.activeElement.closest('.jp-MainAreaWidget')")
    lab.command("apputils:activate-command-palette")
    lab.page.locator(".lm-CommandPalette-input").fill("training dash")
    lab.page.locator(".lm-CommandPalette-item", has_text="Open Training Dashboard").click()
    expect(sessions.get_by_role("button", name="second run")).to_be_visible()


def test_panel_opens_mid_cell_follows_the_notebook_and_outlives_the_kernel(lab):
    nbformat.write(notebook_of(start("other") + "dash_ext.log({'x': 1})"), lab.folder / "b.ipynb")
    lab.open(notebook_of(start("busy"), "%dash panel\n" + ENDLESS))
    lab.run_all()
    header = lab.panel.locator(".dx-header")
    expect(header).to_contain_text("busy")
    grows(lab.panel, "loss")
    lab.is_running(1)

    lab.cell(0).click()
    lab.command("docmanager:open", path=f"{lab.name}/b.ipynb")
    expect(lab.panel).to_contain_text("b.ipynb has no session")
    lab.kernel_ready()
    lab.run_all()
    expect(header).to_contain_text("other")
    lab.page.get_by_role("tab", name="train.ipynb").click()
    expect(header).to_contain_text("busy")

    listed = dash_ext.sessions(lab.folder / "dash_sessions").to_pylist()
    assert sorted(row["name"] for row in listed) == ["busy", "other"]
    path = next(row["path"] for row in listed if row["name"] == "busy")
    os.kill(dash_ext.open(path).reports()["software"][0]["pid"].as_py(), signal.SIGKILL)
    expect(header).to_contain_text("killed")
    expect(lab.panel.get_by_role("figure", name="loss").locator("canvas")).to_be_visible()
    expect(lab.page.locator(".dx-status-item")).to_have_text(re.compile(r"killed · step \d"))


@pytest.mark.slow
def test_a_hidden_panel_asks_the_server_for_nothing(lab):
    lab.open(notebook_of(start("hidden"), "%dash panel\n" + ENDLESS))
    lab.run_all()
    grows(lab.panel, "loss")
    lab.page.locator(".lm-TabBar", has_text="Training dashboard").locator(
        ".lm-TabBar-addButton"
    ).click()
    expect(lab.panel.locator(".dx-panel")).to_be_hidden()

    def status_bar_polls(times):
        for _ in range(times):
            lab.page.wait_for_event("request", lambda request: "/api/kernel?" in request.url)

    status_bar_polls(1)
    asked = []
    lab.page.on("request", lambda request: asked.append(request.url))
    status_bar_polls(3)
    assert [url for url in asked if re.search("dash_ext/api/(frame|sessions)", url)] == []


@pytest.mark.slow
def test_notebook_7(tmp_path, page):
    with Server(
        tmp_path, "--JupyterNotebookApp.expose_app_in_browser=True", app="notebook"
    ) as server:
        lab = Lab(server, page)
        lab.open(notebook_of(start("seven"), "%dash\n" + ENDLESS), route="notebooks")
        lab.run_all()
        grows(lab.output(1), "loss")
        lab.notebook.get_by_title("Open the training dashboard").click()
        expect(lab.panel.locator(".dx-header")).to_contain_text("seven")
        grows(lab.panel, "loss")
        lab.reload()
        grows(lab.panel, "loss")

        dash_ext.open(dash_ext.sessions(lab.folder / "dash_sessions")["path"][0].as_py()).export(
            lab.folder / "run.arrow"
        )
        viewer = Lab(server, page.context.browser.new_page())
        viewer.name = lab.name
        viewer.visit(route="tree")
        with viewer.page.expect_popup() as opened:
            viewer.page.get_by_text("run.arrow").dblclick()
        expect(opened.value.locator(".dx-header")).to_contain_text("seven")
        viewer.page.context.close()
