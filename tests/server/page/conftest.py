import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll(".scrolls")]
    .filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.id)"""


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("the page's tests need chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser):
    """Each visit is a new browser's. None may fail in a script, or reach another site."""
    pages, faults = [], []

    def go(api, place="", width=1100):
        page = browser.new_page(viewport={"width": width, "height": 700})
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        page.on("request", lambda one: one.url.startswith(api.url) or faults.append(one.url))
        page.goto(f"{api.url}/{place}")
        pages.append(page)
        return page

    yield go
    for page in pages:
        assert page.locator("b, img:not([src='page/icon.svg'])").count() == 0
        assert page.evaluate(TOO_WIDE) == []
        page.close()
    assert faults == []
