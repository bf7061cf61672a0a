import pytest

from pipeledger.control import ETLMonitor
from tests.support.page_reader import reading

DAY, EARLIER = "2026-08-03", "2026-08-02"


@pytest.fixture
def monitor(store_url):
    with ETLMonitor() as monitor:
        monitor.register_organisation("acme")
        for project in ("hr", "sales"):
            monitor.register_project(project, "acme")
            monitor.register_process(project, "load", owner=f"{project}@x.com, ops@x.com")
            monitor.register_parameter(project, "load", "SOURCE", "DELTA_ID", value_int=7)
        yield monitor


def add(monitor, project, number, name, **options):
    monitor.register_task(project, "load", number, 1, 4, name, **options)


def fail(monitor, execution, project, number, message, day=DAY):
    monitor.start_task(execution, project, "load", number, 1, processing_date=day)
    monitor.fail_task(execution, project, "load", number, 1, processing_date=day, log_message=message)


def test_tasks_are_named_with_their_state_and_project(monitor):
    for number, name in enumerate(("waits", "works", "extra", "unstarted_extra"), 1):
        add(monitor, "hr", number, name, task_mandatory="extra" not in name)
    add(monitor, "sales", 1, "works")
    fail(monitor, "first", "hr", 3, "Timeout\nafter 30s")
    monitor.start_task("first", "hr", "load", 2, 1, processing_date=DAY)
    fail(monitor, "second", "sales", 1, "Refused")
    with reading() as get:
        page = get("/processes")
        tasks = [row.partition(" / load")[0] for row in page.part("tasks").texts("li")]
        assert tasks == ["Failed works sales", "Failed extra Optional hr", "Running works hr", "Queued waits hr"]
        assert "<pre>Timeout\nafter 30s</pre>" in page.markup
        watermarks = [row for row in page.part("watermarks").texts("tr") if "SOURCE" in row]
        assert watermarks == ["SOURCE load hr Incremental 7", "SOURCE load sales Incremental 7"]
        assert page.texts("option")[1:] == ["hr@x.com", "ops@x.com", "sales@x.com"]
        assert len(get("/processes?owner=hr@x.com").part("tasks").all("li")) == 3

        monitor.start_task("third", "sales", "load", 1, 1, processing_date=DAY)
        [retry] = get("/processes?q=sales").part("tasks").texts("li")
        assert retry.startswith("Running works sales")
        monitor.end_task("third", "sales", "load", 1, 1, processing_date=DAY)
        assert "No task has failed" in get("/processes?q=sales")


def test_failed_process_shows_its_task_even_if_that_was_switched_off_since(monitor):
    add(monitor, "hr", 1, "copy")
    fail(monitor, "first", "hr", 1, "Refused")
    add(monitor, "hr", 1, "copy", is_active=False)
    with reading() as get:
        page = get("/processes")
    assert "Failed load daily hr" in page.part("processes")
    assert "Failed copy Switched off hr / load" in page.part("tasks")


def test_failure_leads_hundreds_of_newer_queued_tasks_and_all_can_be_reached(monitor):
    add(monitor, "hr", 1, "copy")
    fail(monitor, "first", "hr", 1, "Refused", EARLIER)
    for number in range(1, 22):
        add(monitor, "sales", number, f"task_{number}")
    for day in range(10, 20):
        monitor.generate_execution_steps(f"run {day}", "sales", "load", f"2026-08-{day}")
    with reading() as get:
        first = get("/processes").part("tasks")
        assert first.texts("li")[0].startswith("Failed copy hr")
        assert "1\N{EN DASH}50 of 211" in first.follow("201 more tasks")
        assert len(get("/processes?show=tasks&page=5").all("li")) == 11
        assert len(get("/processes?show=tasks&format=csv").markup.splitlines()) == 1 + 211
        assert "more task" not in get("/processes?q=hr")
