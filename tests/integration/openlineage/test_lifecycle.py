"""What an output's lifecycleStateChange makes of it."""

import pytest

from tests.support.openlineage import event, table
from tests.support.orders import in_every_order, rows
from tests.support.sql import column


def changed(name, change, count=None, **more):
    return table(name, count, lifecycleStateChange={"lifecycleStateChange": change, **more})


@pytest.mark.parametrize(
    ("change", "count", "inputs", "writes"),
    [
        ("TRUNCATE", None, [], 0),
        ("TRUNCATE", 0, [], 0),
        ("ALTER", None, [], 0),
        ("TRUNCATE", 5, [], 1),
        ("ALTER", None, [table("raw")], 1),
        ("OVERWRITE", None, [], 1),
    ],
)
def test_change_that_brings_no_rows_is_no_write(ledger, store_url, change, count, inputs, writes):
    ledger.ingest(event("COMPLETE", 1, "job", "r", None, inputs, [changed("orders", change, count)]))
    assert column(store_url, "SELECT kind FROM meta_dataset_metrics") == ["write"] * writes


def renaming(old, new):
    former = {"namespace": "postgres://db:5432", "name": old}
    return event("COMPLETE", 2, "swap", "b", None, [], [changed(new, "RENAME", previousIdentifier=former)])


def test_renamed_table_leaves_the_lists(tmp_path):
    fill = event("COMPLETE", 1, "fill", "a", None, [table("raw")], [table("next", 5)])
    url = in_every_order(tmp_path, fill, renaming("next", "live"))
    assert sorted(rows(url, "SELECT dataset_name FROM vw_table_freshness")) == [("live",), ("raw",)]


def test_lineage_leads_through_the_former_name(ledger):
    ledger.ingest([event("COMPLETE", 1, "fill", "a", None, [table("raw")], [table("next")]), renaming("next", "live")])
    assert [one.name for one in ledger.upstream("live")] == ["raw"]


def test_rename_that_keeps_the_location_drops_nothing(ledger, store_url):
    ledger.ingest(renaming("files", "files"))
    assert column(store_url, "SELECT kind FROM meta_dataset_metrics") == ["write"]


def test_swap_in_one_event_does_not_drop_the_name_that_is_taken_again(ledger, store_url):
    first, second = renaming("next", "live"), renaming("live", "old")
    ledger.ingest(first | {"outputs": [*first["outputs"], *second["outputs"]]})
    assert sorted(column(store_url, "SELECT dataset_name FROM vw_table_freshness")) == ["live", "old"]
