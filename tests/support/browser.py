"""Chromium, which fails the test on a console error or a request to another host."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from tests.support.programs import require


@contextmanager
def browse(is_ours=lambda url: True, expected=None, **options):
    """`is_ours` picks the addresses whose errors count, where the pages stand inside another application.

    `expected` is part of a console error that does not count.
    """
    program = shutil.which("chromium")
    require(program, "Chromium is missing. Install it: apt-get install chromium")
    problems = []

    def stay_on_the_host(route):
        if urlsplit(route.request.url).hostname == "127.0.0.1":
            return route.continue_()
        if is_ours(route.request.frame.url):
            problems.append(f"A request left the host: {route.request.url}")
        return route.abort()

    def note(message):
        if expected and expected in message.text:
            return
        if message.type == "error" and is_ours(message.location["url"]):
            problems.append(f"{message.text} at {message.location['url']}")

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        context = browser.new_context(viewport={"width": 1360, "height": 860}, **options)
        context.set_default_timeout(90_000)
        context.route("**/*", stay_on_the_host)
        context.on("console", note)
        page = context.new_page()
        page.on("pageerror", lambda error: is_ours(error.stack or "") and problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append("A script ran."), dialog.dismiss()))
        yield page
    assert not problems, problems


def keep_picture(page, name, *, whole=True):
    """Save a screenshot, if SCREENSHOTS names a folder."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=whole)
