from tests.support.clock import at
from tests.support.openlineage import event, table
from tests.support.sql import query


def asserted(*assertions, holder="inputFacets", facet="dataQualityAssertions"):
    return table("dw.public.orders") | {holder: {facet: {"assertions": list(assertions)}}}


def not_null(column, success, **more):
    return {"assertion": "not_null", "column": column, "success": success} | more


def checks(url):
    rows = query(url, "SELECT check_name, passed, severity, detail FROM meta_checks")
    return sorted((row["check_name"], bool(row["passed"]), row["severity"], row["detail"]) for row in rows)


def test_failed_assertion_tells_the_datasets_owner_once_and_ends_when_it_passes(
    store_url, clock, configure, webhook, request
):
    configure("datasets: [{dataset: orders, owner: sales}]")
    ledger, clock.now = request.getfixturevalue("ledger"), at("2026-08-03 02:10")
    failing = asserted(not_null("id", True), not_null("mail", False, expected="0", actual="12"))
    events = [event(state, minute, "suite", "r1", None, [failing]) for state, minute in (("START", 1), ("COMPLETE", 2))]
    for _ in range(2):
        ledger.ingest(events)
        clock.tick(minutes=1)
    assert checks(store_url) == [
        ("not_null(id)", True, "error", "Column id."),
        ("not_null(mail)", False, "error", "Column mail, expected 0, found 12."),
    ]
    assert webhook.told() == [("opened", "check_failed", "dw.public.orders")]
    assert query(store_url, "SELECT owner FROM meta_alerts") == [{"owner": "sales"}]
    assert query(store_url, "SELECT error_code FROM meta_failures") == [{"error_code": "check_failed"}]

    ledger.ingest([event("COMPLETE", 12, "suite", "r2", None, [asserted(not_null("id", True))])])
    clock.tick(minutes=1)
    assert len(webhook.events()) == 1
    ledger.ingest([event("COMPLETE", 13, "suite", "r3", None, [asserted(not_null("mail", True))])])
    clock.tick(minutes=30)
    assert webhook.events()[1:] == [("resolved", "dw.public.orders")]


def test_job_that_fails_on_its_assertion_is_one_incident(store_url, clock, configure, webhook, request):
    configure()
    ledger, clock.now = request.getfixturevalue("ledger"), at("2026-08-03 02:10")
    ledger.ingest([event("FAIL", 2, "suite", "r1", None, [asserted(not_null("id", False))])])
    clock.tick(minutes=5)
    assert len(webhook.bodies) == 1


def test_assertions_are_read_wherever_producers_put_them(ledger, store_url):
    named = not_null("id", False, name="not_null_orders_id", severity="WARN", actual=0)
    expectation = {"expectationType": "expect_table_row_count_to_be_between", "success": True}
    inputs = [
        asserted(named, holder="facets") | {"inputFacets": asserted(named)["inputFacets"]},
        asserted(expectation, holder="facets", facet="greatExpectations_assertions"),
        asserted(not_null("a", True, name="a_or_b"), not_null("b", False, name="a_or_b")),
        asserted(not_null("x", None), {"success": False}, "text", not_null("y", [])),
    ]
    twice = [{"assertion": "between", "column": "n", "success": success} for success in (False, True)]
    ledger.ingest([event("COMPLETE", 2, "suite", "r", None, inputs, [asserted(*twice, holder="outputFacets")])])
    assert checks(store_url) == [
        ("a_or_b(a)", True, "error", "Column a."),
        ("a_or_b(b)", False, "error", "Column b."),
        ("between(n)", False, "error", "Column n."),
        ("expect_table_row_count_to_be_between", True, "error", None),
        ("not_null_orders_id", False, "warning", "Column id, found 0."),
    ]
