"""The page of `dash-ext serve`."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import dash_ext
from tests.support.processes import REPOSITORY, isolated_environment, script
from tests.support.server import Served

SCREENSHOTS = REPOSITORY / "test-results" / "screenshots"
# It goes on whenever a line comes in.
SCRIPT = """
import sys, torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

def load(step):
    if step == 250:
        raise OSError("shard 7 is missing")
    return torch.randn(32, 8)

for step in range(300):
    x = load(step)
    optimizer.zero_grad()
    (model(x) - x[:, :1]).square().mean().backward()
    optimizer.step()
    if step % 100 == 99:
        torch.save(model.state_dict(), f"step-{step}.pt")
        input()
"""


def is_within_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_script_is_followed_live_to_its_failure(page, tmp_path):
    with Served(tmp_path) as served:
        assert page.goto(served.url).status == 403
        expect(page.locator("body")).to_contain_text("with its token")
        page.goto(served.address)
        expect(page.get_by_text("dash-ext run train.py")).to_be_visible()
        assert page.url == served.url
        with subprocess.Popen(
            [sys.executable, "-m", "dash_ext", "run", "--name=net", script(tmp_path, SCRIPT)[1]],
            env=isolated_environment(tmp_path),
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            main = page.locator(".dx-panel-main")
            for step in (99, 199):
                expect(main).to_contain_text(f"step {step}", timeout=60_000)
                expect(main).to_contain_text("training")
                process.stdin.write(b"\n")
                process.stdin.flush()
        expect(main).to_contain_text("Training failed with OSError after step 249")
        main.get_by_text("Training failed with").click()
        expect(main).to_contain_text("train.py, line 9 (load); called from train.py, line 13")
        expect(main).to_contain_text(f"The last good checkpoint is {tmp_path / 'step-199.pt'}")
        page.screenshot(path=SCREENSHOTS / "served-light.png")
        page.emulate_media(color_scheme="dark")
        page.set_viewport_size({"width": 390, "height": 844})
        for tab in page.get_by_role("tab").all():
            tab.click()
            expect(tab).to_have_attribute("aria-selected", "true")
            assert is_within_the_window(page), tab.inner_text()
            name = tab.inner_text().split()[0].lower()
            page.screenshot(path=SCREENSHOTS / f"served-phone-{name}.png")


@pytest.mark.parametrize("way", ["passed on", "stripped"])
def test_addresses_survive_a_reload_behind_a_prefix(page, tmp_path, way):
    for name in ("first #1 & ü", "second", "third"):
        with dash_ext.start(name, config={"name": name}) as session:
            for step in range(20):
                session.log({"loss": len(name) / (step + 1)})
    with Served(tmp_path, *["--base-url=/proxy/8765"] * (way == "passed on")) as served:
        url = served.url
        if way == "stripped":
            # As jupyter-server-proxy and code-server do.
            url = f"{served.url}proxy/8765/"

            def strip(route):
                assert route.request.url.startswith(url)
                route.fulfill(response=route.fetch(url=route.request.url.replace(url, served.url)))

            page.route(f"{served.url}**", strip)
        assert url.endswith("/proxy/8765/")
        page.goto(f"{url}?token={served.token}")
        main = page.locator(".dx-panel-main")
        expect(main).to_contain_text("third")
        page.locator(".dx-panel-layout").get_by_text("first #1 & ü").click()
        page.get_by_role("tab", name="Environment").click()
        page.reload()
        expect(main).to_contain_text("first #1 & ü")
        expect(page.get_by_role("tab", selected=True)).to_have_text("Environment")

        page.get_by_role("button", name="All sessions").click()
        page.reload()
        for name in ("second", "third"):
            page.get_by_role("row").filter(has_text=name).get_by_role("checkbox").check()
        page.get_by_role("button", name="Compare", exact=False).filter(has_text="Compare").click()
        address = page.url
        page.evaluate("localStorage.clear(), sessionStorage.clear()")
        page.reload()
        expect(main).to_contain_text("second")
        expect(main).to_contain_text("third")
        expect(main).not_to_contain_text("first")
        assert page.url == address
        assert served.token not in address
        page.set_viewport_size({"width": 390, "height": 844})
        page.screenshot(path=SCREENSHOTS / "served-phone-comparison.png")
        assert is_within_the_window(page)
        page.go_back()
        expect(page.get_by_role("row").filter(has_text="second")).to_be_visible()
        page.screenshot(path=SCREENSHOTS / "served-phone-table.png")
        assert is_within_the_window(page)
        page.unroute_all(behavior="ignoreErrors")
    assert not list(Path(tmp_path).glob("**/.notified-*"))
