from tests.support import warehouse
from tests.support.browser import browse
from tests.support.everyday_jobs import Visit, do_every_job
from tests.support.server import TOKEN, Server


def test_manager_engineer_and_analyst_finish_their_jobs(home):
    warehouse.fill(home)
    with Server() as server, browse(expected="401") as page:
        page.goto(server.url)
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.locator(".verdict").wait_for()
        do_every_job(Visit(page, page), "on-call")
