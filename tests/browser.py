"""Headless Chromium for the tests of HTML pages."""

from contextlib import contextmanager

from tests.support import require_program

CHROMIUM_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


@contextmanager
def launch_chromium():
    """Yield a Playwright browser that cannot resolve any host."""
    from playwright.sync_api import sync_playwright

    executable_path = require_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_FLAGS)
        try:
            yield browser
        finally:
            browser.close()
