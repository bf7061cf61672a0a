"""What only a browser can tell: how the pages fit a phone, and whether a command is copied."""

from playwright.sync_api import expect

from tests.support import showcase
from tests.support.browser import browse, keep_picture
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.server import Server
from tests.support.sql import column

PHONE = 390
LONG = "analytics_prod.marts_finance.fct_subscription_revenue_recognition_daily"
ERROR = "permission denied\nDETAIL: The role expired.\nHINT: Extend it."
#: The words in cells and names whose letters lie on more than one line.
BROKEN_WORDS = """() => [...document.querySelectorAll("td, .name")].flatMap((cell) => {
  const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), broken = [];
  while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[a-z]{2,24}/gi)) {
    const range = new Range();
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
  }
  return broken;
})"""
OUT_OF_SIGHT = """() => [...document.querySelectorAll(".top a, .count, td")]
  .filter((one) => one.checkVisibility() && one.getBoundingClientRect().right > innerWidth)
  .map((one) => one.textContent)"""


def test_pages_fit_a_phone_and_a_command_is_copied_inside_a_sandbox(sqlite_url, configure):
    configure(showcase.CONFIG)
    store(
        past_run("publish_subscription_revenue_recognition", ago(hours=3), detail=flow(outputs=[LONG])),
        past_run("publish_subscription_revenue_recognition", ago(hours=1), error=ERROR, project="finance"),
    )
    showcase.fill(sqlite_url)
    [failed] = column(sqlite_url, "SELECT pipeline_key FROM meta_pipelines WHERE project = 'finance'")
    [dataset] = column(sqlite_url, f"SELECT dataset_key FROM meta_datasets WHERE dataset_name = '{LONG}'")
    with Server(token=None) as server, browse() as page:
        page.set_viewport_size({"width": PHONE, "height": 800})
        page.goto(server.url)
        menu = page.get_by_label("Pages").get_by_role("link").evaluate_all("links => links.map((one) => one.pathname)")
        for path in [*menu, "/search?q=revenue", f"/datasets/{dataset}", f"/pipelines/{failed}"]:
            page.goto(server.url + path)
            keep_picture(page, f"phone_{path.partition('?')[0].replace('/', '_')}")
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE, path
            assert (page.evaluate(OUT_OF_SIGHT), page.evaluate(BROKEN_WORDS)) == ([], []), path
            expect(page.locator(".top .count").first).to_be_in_viewport()
        assert ERROR in page.locator("main").inner_text()

        # This is the sandbox of Airflow's frame. A page on plain HTTP has no clipboard API at all.
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.route(
            "**/host",
            lambda route: route.fulfill(
                content_type="text/html",
                body='<iframe sandbox="allow-scripts allow-same-origin allow-forms" src="/incidents/1"></iframe>',
            ),
        )
        for script in ("", "Object.defineProperty(navigator, 'clipboard', {value: undefined})"):
            page.goto(f"{server.url}/host")
            page.evaluate("navigator.clipboard.writeText('before')")
            page.frames[1].evaluate(f"() => {{ {script} }}")
            command = page.frames[1].locator(".command:visible").first
            command.get_by_role("button").click()
            expect(command.get_by_role("button")).to_have_text("Copied")
            assert page.evaluate("navigator.clipboard.readText()") == command.locator("pre").text_content()


def test_long_name_in_the_heading_of_an_empty_page_fits_a_phone(sqlite_url, configure):
    configure(showcase.CONFIG)
    showcase.fill(sqlite_url)
    with Server(token=None) as server, browse() as page:
        page.set_viewport_size({"width": PHONE, "height": 800})
        page.goto(f"{server.url}/pipelines?project={LONG}")
        expect(page.locator(".empty h2")).to_contain_text(LONG)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE
