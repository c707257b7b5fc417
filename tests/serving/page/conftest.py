import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.serving.page.screen import Screen

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFF_THE_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=OFF_THE_NETWORK) as chromium,
    ):
        yield chromium


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test on a script error, an alert or a request to anywhere else."""
    incidents, contexts = [], []

    def open_page(url, beside=None, **options):
        if not beside:
            contexts.append(browser.new_context(**{"viewport": {"width": 1200, "height": 760}} | options))
        page = (beside.page.context if beside else contexts[-1]).new_page()
        origin = "/".join(url.split("/")[:3])
        page.on("pageerror", incidents.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and incidents.append(message))
        page.on("dialog", lambda dialog: (incidents.append(dialog), dialog.accept()))
        page.on("request", lambda sent: origin in sent.url or incidents.append(sent))
        page.goto(url)
        return Screen(page)

    yield open_page
    for context in contexts:
        context.close()
    assert incidents == []
