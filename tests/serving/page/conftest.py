import shutil
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from handful.project import Project
from handful_serving.labelling.server import PageServer, listen
from tests import toy
from tests.serving.page.screen import FIRST_LABELS, Screen

BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")  # The first is the quickest.
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
DESKTOP = {"viewport": {"width": 1200, "height": 760}, "reduced_motion": "reduce"}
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
            contexts.append(browser.new_context(**DESKTOP | options))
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


@pytest.fixture
def playground(visit, server):
    screen = visit(f"{server.url}/playground")
    screen.settle()
    return screen


@pytest.fixture
def photos(tmp_path):
    """Thirty images, each named after its colour."""
    for colour in toy.CLASSES:
        for seed in range(10):
            toy.write(tmp_path / "photos" / f"{colour}-{seed}.png", toy.png(colour, seed))
    return tmp_path / "photos"


@pytest.fixture
def serve(tmp_path, photos, toy_model, monkeypatch):
    """Starts the page for `photos`. `script` is the same project, opened apart from the page's own."""
    monkeypatch.setattr("handful_serving.labelling.verdict.LEAST_PAUSE_SECONDS", 0)
    with ExitStack() as stack:

        def start(model=toy_model, background=False):
            folder = tmp_path / "photos.project"
            project = stack.enter_context(Project(folder, photos, model, background=background))
            listener = stack.enter_context(listen(0))
            server = PageServer(project, listener)
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            script = None if background else stack.enter_context(Project(folder, model=model))
            return SimpleNamespace(url=server.url, project=project, script=script)

        yield start


@pytest.fixture
def begun(serve):
    served = serve()
    served.script.label(FIRST_LABELS)
    return served
