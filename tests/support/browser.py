"""The system's Chromium, headless, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from playwright.sync_api import Page, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_NO_BACKGROUND_NETWORKING = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--disable-gpu",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def browser_page(**context_options) -> Iterator[Page]:
    """A page that can reach only loopback. Options are Playwright's, such as `viewport` or `color_scheme`."""
    chromium = next(filter(None, map(shutil.which, _NAMES)), None)
    if chromium is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_NO_BACKGROUND_NETWORKING)
        try:
            yield browser.new_context(**context_options).new_page()
        finally:
            browser.close()


def widths_of_all_pages(page: Page) -> set[int]:
    """Of an export, with all that folds opened."""
    script = """all => all.map(each => {
      each.querySelectorAll("details").forEach(fold => fold.open = true);
      location.replace("#" + each.id);
      return each.offsetParent ? document.documentElement.scrollWidth : 0;
    })"""
    return set(page.eval_on_selector_all(".page", script))
