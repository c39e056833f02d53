"""Each kind of media in the exported page, the panel, a comparison and a widget."""

import numpy as np
import pytest
from playwright.sync_api import expect

import dash_ext
from tests.support.lab import Lab, notebook_of, tab
from tests.support.made_up.media import MARKUP, TEXT, pixels, record

PIXELS = """async (image) => {
    await image.decode();
    const context = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext('2d');
    context.drawImage(image, 0, 0);
    return [...context.getImageData(0, 0, image.naturalWidth, image.naturalHeight).data];
}"""


def card(view, name):
    found = view.get_by_role("region", name=name, exact=True)
    found.scroll_into_view_if_needed()
    return found


def shows(place, step):
    expect(place.locator(".dx-media-call")).to_have_attribute("data-step", str(step))
    found = np.reshape(place.locator("img").first.evaluate(PIXELS), (24, 24, 4))
    assert np.array_equal(found[..., :3], pixels(step)[0])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    return record(folder).export(folder / "run.html")


@pytest.mark.parametrize(("theme", "width"), [("light", 1300), ("dark", 1300), ("dark", 400)])
def test_every_kind_in_the_exported_page(page, exported, theme, width):
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 900})
    events = []
    page.on("dialog", events.append)
    page.on(
        "requestfinished", lambda request: request.url.startswith("http") and events.append(request)
    )
    page.on("requestfailed", lambda request: "csp" in request.failure or events.append(request))
    page.goto(exported.as_uri())
    tab(page, "Media")

    seen = card(page, "seen")
    shows(seen, 20)
    expect(seen.locator("figcaption")).to_have_text(["cat", MARKUP, "step 20"])
    seen.get_by_role("slider").fill("1")
    shows(seen, 10)
    seen.get_by_role("button", name="cat").click()
    page.get_by_role("dialog").get_by_role("button", name="8×").click()
    assert page.get_by_role("dialog").locator("img").bounding_box()["width"] == 8 * 24
    page.keyboard.press("Escape")
    expect(card(page, "normalised")).to_contain_text("Rescaled: black is -2, white 3")
    assert card(page, "said").locator("pre").text_content() == f"20: {TEXT}"
    expect(card(page, "drawn").locator("img")).to_have_js_property("naturalWidth", 400)
    bars = card(page, "bars").frame_locator("iframe")
    expect(bars.locator(".bars .point")).to_have_count(2)
    expect(bars.locator(".xtick").last).to_have_text(MARKUP)
    rows = card(page, "rows")
    for column, words in (("id", ["fig", MARKUP, "pear"]), ("score", ["pear", "fig", MARKUP])):
        rows.get_by_role("button", name=column).click()
        expect(rows.locator("td:first-child")).to_have_text(words)
    expect(card(page, "tone").locator("audio")).to_have_js_property("duration", 1)
    expect(card(page, "mixed up").locator("tbody tr").first).to_have_text("cat10100")
    expect(card(page, "many classes")).to_contain_text("Of 60 samples, 29 right")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert events == []
    page.screenshot(path=Lab.screenshot(f"media-{theme}-{width}"), full_page=True)


def test_live_in_the_panel_and_side_by_side(lab):
    root, asked = lab.folder / "dash_sessions", []
    other = record(root, f"{lab.name} early", steps=[0, 5], tags=lab.name)
    session = dash_ext.start(f"{lab.name} live", root=root, tags=lab.name)
    names = ["seen", *map("below {}".format, range(23))]
    session.log({name: dash_ext.Image(pixels(3, 200)) for name in names}, 3)
    session.flush()
    lab.page.on("request", lambda request: "api/media" in request.url and asked.append(request.url))
    lab.visit()
    lab.command("dash-ext:open", path=str(session.path.relative_to(lab.server.root)))
    tab(lab.panel, "Media")
    seen = card(lab.panel, "seen")
    shows(seen, 3)
    assert not any("below+22" in url or "first=192" in url for url in asked)
    for step in (7, 8):
        session.log({"seen": dash_ext.Image(pixels(step))}, step)
        shows(seen, step)
    seen.get_by_role("slider").fill("1")
    session.log({"seen": dash_ext.Image(pixels(9))}, 9)
    expect(seen.get_by_role("slider")).to_have_attribute("max", "3")
    shows(seen, 7)

    lab.panel.get_by_role("button", name="All sessions").click()
    lab.panel.get_by_role("searchbox", name="Filter").fill(f"tag={lab.name}")
    expect(lab.panel.get_by_role("status")).to_have_text("2 sessions")
    lab.panel.get_by_role("checkbox", name="Select all").check()
    for name in ("Compare", "Media"):
        lab.panel.get_by_role("button", name=name, exact=True).click()
    seen = card(lab.panel, "seen")
    early, live = (seen.get_by_role("group", name=one.name) for one in (other, session))
    seen.get_by_role("slider").fill("2")
    shows(early, 5)
    shows(live, 3)
    expect(live).to_contain_text("from step 3")
    lab.page.screenshot(path=lab.screenshot("media-compared"))


WIDGET = """
import os, time
import numpy as np, dash_ext
from IPython.display import display

def log(step):
    x = np.random.default_rng(step).integers(0, 256, (3, 24, 24, 3), np.uint8)
    dash_ext.log({"seen": dash_ext.Image(x)}, step)

log(0), log(1)
display(dash_ext.widgets.Media())
log(2)
while not os.path.exists("stop"):
    time.sleep(0.05)
"""


def test_a_widget_shows_the_latest_while_its_cell_runs_and_the_rest_afterwards(lab):
    lab.open(notebook_of(WIDGET))
    lab.run(0)
    seen = lab.output(0).locator(".dx-widget").get_by_role("region", name="seen")
    shows(seen, 2)
    seen.get_by_role("slider").fill("0")
    (lab.folder / "stop").touch()
    shows(seen, 0)
