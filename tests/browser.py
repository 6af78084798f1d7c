"""Headless Chromium, for tests of pages."""

import shutil
from contextlib import contextmanager

import pytest

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, so it must not outlast the module."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, _NAMES)), None)
    if program is None:
        pytest.skip(f"no browser on PATH: looked for {', '.join(_NAMES)}")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=_QUIET)


@contextmanager
def opened(browser, address, **settings):
    """The page, which must raise no error, open no dialog and fetch nothing else."""
    page, troubles = browser.new_page(**settings), []
    page.on(
        "console", lambda said: said.type in ("error", "warning") and troubles.append(said.text)
    )
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: troubles.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda asked: asked.url != address and troubles.append(asked.url))
    try:
        page.goto(address)
        yield page
    finally:
        page.close()
    assert [each for each in troubles if not str(each).startswith("data:")] == []
