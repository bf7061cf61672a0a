import csv
import io

from playwright.sync_api import expect

from tests.support import showcase
from tests.support.browser import browse, keep_picture
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.server import TOKEN, Server
from tests.support.sql import column

HTML = "<img src=x onerror=alert(1)>\"'</script></title>"
FORMULA = "=HYPERLINK(1)"


def test_red_pipeline_is_two_clicks_from_its_cause(sqlite_url, configure):
    configure(showcase.CONFIG)
    showcase.fill(sqlite_url)
    with Server() as server, browse() as page:
        page.goto(server.url)
        keep_picture(page, "sign_in")
        page.get_by_label("token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("4 of 8 SLAs are breached")
        keep_picture(page, "overview")
        page.get_by_role("link", name="daily_revenue", exact=True).first.click()
        expect(page.locator("#cause")).to_contain_text(showcase.ERROR)
        keep_picture(page, "late_pipeline")
        page.locator("#cause").get_by_role("link", name="orders_bronze").click()
        expect(page.locator("#run")).to_contain_text(showcase.ERROR)
        keep_picture(page, "failed_pipeline")

        for name in ("Pipelines", "Alerts", "Processes", "Lineage", "Datasets"):
            page.get_by_label("Pages").get_by_role("link", name=name).click()
            expect(page).to_have_title(f"{name} · pipeledger")
            keep_picture(page, name.lower())
        page.keyboard.press("/")
        page.keyboard.type("silver.orders\n")
        page.get_by_role("link", name="silver.orders").first.click()
        expect(page.locator("main")).to_contain_text("region")
        page.get_by_label("light and dark").click()
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        keep_picture(page, "dataset")
        page.locator("main").get_by_role("link", name="Lineage").first.click()
        expect(page.locator("main svg").first).to_contain_text("dashboard.exec_summary")
        keep_picture(page, "graph")
        page.goto(f"{page.url}&column=amount")
        expect(page.locator("main")).to_contain_text("raw.orders_api")
        keep_picture(page, "columns")


def every_page(url):
    pipelines = column(url, "SELECT pipeline_key FROM meta_pipelines")
    datasets = column(url, "SELECT dataset_key FROM meta_datasets")
    runs = column(url, "SELECT min(run_id) FROM meta_pipeline_runs GROUP BY pipeline_key, status")
    return [
        *("/", "/pipelines", "/datasets", "/lineage", "/alerts", "/processes", "/search?q=img"),
        *(f"/pipelines/{key}" for key in pipelines),
        *(f"/runs/{key}" for key in runs),
        *(path.format(key) for key in datasets for path in ("/datasets/{}", "/lineage?dataset={}")),
    ]


def test_every_page_and_report_answers_on_each_engine(store_url, write_config):
    write_config(showcase.CONFIG)
    showcase.fill(store_url)
    reports = "status pipelines datasets runs failures alerts anomalies slas why?name=daily_revenue"
    with Server() as server:
        for path in [*every_page(store_url), *(f"/api/v1/{one}" for one in reports.split()), "/metrics"]:
            assert server.client.get(path).status_code == 200, path
        assert showcase.ERROR in server.client.get("/api/v1/why?name=daily_revenue").text


def test_html_and_formulas_stay_text(sqlite_url, configure, clock):
    configure()
    detail = flow([f"in {HTML}"], [FORMULA], rows=1, columns=((HTML, HTML),))
    clock.store(
        past_run(HTML, ago(hours=2), node=HTML, detail=detail, url="javascript:alert(1)"),
        past_run(FORMULA, ago(hours=1), node=HTML, error=HTML),
    )
    clock.tick(ago())
    with Server(token=None) as server, browse() as page:
        for path in every_page(sqlite_url):
            page.goto(server.url + path)
            assert page.locator("img, [href^=javascript]").count() == 0, path
        page.goto(f"{server.url}/alerts")
        expect(page.locator("main")).to_contain_text(HTML)
        for path in ("/pipelines", "/datasets", "/alerts"):
            cells = [
                cell for row in csv.reader(io.StringIO(server.client.get(f"{path}?format=csv").text)) for cell in row
            ]
            assert f"'{FORMULA}" in cells
            assert not [cell for cell in cells if cell.startswith("=")]


def test_empty_pages_say_what_to_do_next():
    with Server(token=None) as server:
        for path in ("/", "/pipelines", "/datasets", "/lineage", "/alerts", "/processes"):
            assert "<pre>pipeledger " in server.client.get(path).text, path


def test_graph_shows_a_cycle_and_a_part_of_thousands_of_neighbours(sqlite_url):
    readers = [f"mart.table_{number}" for number in range(3_000)]
    store(
        past_run("fan", ago(hours=1), detail=flow(["hub"], readers)),
        past_run("back", ago(hours=1), detail=flow(readers[:1], ["hub"])),
    )
    [hub] = column(sqlite_url, "SELECT dataset_key FROM meta_datasets WHERE dataset_name = 'hub'")
    with Server(token=None) as server, browse() as page:
        page.goto(f"{server.url}/lineage?dataset={hub}")
        keep_picture(page, "crowd")
        assert page.locator("main svg a").count() < 100
        page.goto(f"{page.url}&q=table_2999")
        expect(page.locator("main")).to_contain_text("mart.table_2999")
