"""Airflow's own UI in a browser."""

from contextlib import contextmanager

from tests.support.airflow import PASSWORD, USER, VERSION
from tests.support.browser import browse


@contextmanager
def signed_in(airflow, user=USER):
    """Yield a page on which the user, by default the admin, has signed in."""
    airflow.wait_for_server()
    # On Airflow 3.0 the first answer is a 401, whose script then hands over the token.
    with browse(is_ours=lambda url: "/pipeledger/" in url, expected="401" if VERSION == (3, 0) else None) as page:
        page.goto(f"{airflow.url}/")
        page.locator("input[name=username]").fill(user)
        page.locator("input[name=password]").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "login" not in url)
        yield page


def open_pages(page):
    """Open our pages from Airflow 3's menu. Return their browser tab, and what to find their elements in."""
    if VERSION > (3, 0):
        page.get_by_role("link", name="Pipeledger").click()
        return page, page.frame_locator("iframe")
    # Airflow 3.0 has a menu for plugins only with the FAB auth manager.
    page.wait_for_function("localStorage.token")
    opened = page.context.new_page()
    opened.goto(page.evaluate("new URL('pipeledger/', document.baseURI).href"))
    return opened, opened
