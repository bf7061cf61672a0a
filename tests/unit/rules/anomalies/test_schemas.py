from pipeledger.rules.anomalies.schemas import compare


def test_change_names_what_was_dropped_retyped_and_added():
    change = compare(
        [("id", "int"), ("note", "text"), ("sum", "int")], [("id", "int"), ("sum", "real"), ("at", "date")]
    )
    assert change.describe() == "Dropped: note. Retyped: sum (int to real). Added: at."
    assert change.is_breaking


def test_added_column_breaks_nothing():
    assert not compare([("id", "int")], [("id", "int"), ("at", "date")]).is_breaking


def test_order_spelling_and_unknown_types_are_no_change():
    before = [("id", "INT"), ("sum", "decimal(10, 2)"), ("note", ""), ("at", "date")]
    assert compare(before, [("at", ""), ("note", "text"), ("sum", "DECIMAL(10,2)"), ("id", "int")]) is None


def test_long_list_of_columns_is_cut():
    assert compare([], [(f"c{n}", "int") for n in range(1_020)]).describe().endswith("c19 and 1,000 more.")


def test_twenty_columns_are_all_named():
    assert compare([], [(f"c{n}", "int") for n in range(20)]).describe().endswith("c18, c19.")
    assert compare([], [(f"c{n}", "int") for n in range(21)]).describe().endswith("c19 and 1 more.")


def test_dropped_or_retyped_column_alone_is_breaking():
    before = [("id", "int"), ("note", "text")]
    dropped = compare(before, before[:1])
    assert (dropped.is_breaking, dropped.columns_before, dropped.columns_after) == (True, 2, 1)
    assert compare(before, [("id", "bigint"), ("note", "text")]).is_breaking
