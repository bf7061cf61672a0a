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
