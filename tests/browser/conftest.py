import pytest
from playwright.sync_api import sync_playwright

from tests.support import chromium
from tests.support.lab import Lab
from tests.support.processes import REPOSITORY
from tests.support.server import Server


@pytest.fixture(scope="module")
def browser():
    # Not for the whole run: Playwright's event loop would be in the way of other tests' own.
    with sync_playwright() as driver:
        yield chromium.launch(driver)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Under a base URL, so that every test also shows that nothing assumes the root."""
    with Server(tmp_path_factory.mktemp("lab"), "--ServerApp.base_url=/user/ada/") as server:
        yield server


@pytest.fixture
def page(browser, request):
    page = browser.new_page(viewport={"width": 1600, "height": 1400})
    page.set_default_timeout(45_000)
    errors = []
    page.on("pageerror", lambda error: errors.append(error.stack or error.message))
    yield page
    page.screenshot(path=REPOSITORY / "test-results" / f"{request.node.name}.png")
    page.close()
    ours = [e for e in errors if "dash-ext" in e or "blob:" in e or "file:" in e]
    assert ours == []


@pytest.fixture
def lab(server, page):
    yield Lab(server, page)
    server.stop_kernels()
