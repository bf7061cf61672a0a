from itertools import permutations

import pytest

from pipeledger.model.declarations import DatasetRule, Declaration
from pipeledger.model.events import Alias
from pipeledger.model.ids import DatasetId
from pipeledger.rules.dataset_identity import DatasetRules, Target, closest, group_names, matches_pattern

TABLE = DatasetId("postgres://db:5432", "shop.public.orders")
STAGING = DatasetId("postgres://db:5432", "shop.staging.orders")
FILES = DatasetId("s3://lake", "gold/orders")
SNOWFLAKE = DatasetId("snowflake://acme", "SHOP.PUBLIC.ORDERS")


def bare(name):
    return DatasetId("default", name)


def entry(name, *aliases, upstream=()):
    return DatasetRule(Declaration(upstream=upstream), name, aliases=aliases)


def group(names, aliases=(), entries=()):
    return group_names(names, aliases, DatasetRules({"shop": entries}))


def test_closest_name_is_exact_then_whole_then_a_suffix_then_in_any_case():
    names = [bare("public.orders"), DatasetId("hive://lake", "public.orders"), TABLE, SNOWFLAKE]
    for first in range(4):
        assert closest("public.orders", names[first:]) == [names[first]]


def test_suffix_must_begin_at_a_dot():
    assert closest("ders", [TABLE]) == []


def test_ambiguous_suffix_gives_every_match():
    assert closest("orders", [STAGING, FILES, TABLE]) == [TABLE, STAGING]


def test_uri_matches_only_in_its_own_namespace():
    assert closest("postgres://db/shop/public/orders", [TABLE, STAGING]) == [TABLE]
    assert closest("postgres://other/shop/public/orders", [TABLE]) == []


def test_name_is_found_by_its_full_label():
    table = DatasetId("s3://lake/catalog", "orders")
    assert group([table], entries=[entry("s3://lake/catalog/orders")]).shown == {table: table}


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [
        ("s3://lake/gold/*", FILES, True),
        ("s3://lake/gold/orders/*", FILES, True),
        ("s3://lake/gold/order/*", FILES, False),
        ("s3://other/gold/*", FILES, False),
        ("s3://la*/gold/order?", FILES, True),
        ("s3://lake/gold/orders?", FILES, False),
        ("s3://lake/GOLD/*", FILES, False),
        ("public.*", TABLE, True),
        ("public.*", SNOWFLAKE, True),
        ("lic.*", TABLE, False),
        ("s*p*.ord*s", TABLE, True),
        ("s*x*.ord*s", TABLE, False),
        ("s*p*.new*s", TABLE, False),
    ],
)
def test_pattern_matches_a_uri_or_any_dotted_suffix(pattern, name, matches):
    assert matches_pattern(pattern, name) is matches


def test_unrelated_names_stay_separate():
    assert group([TABLE, FILES]).shown == {TABLE: TABLE, FILES: FILES}
    assert group([]).shown == {}


def test_chain_of_aliases_is_one_dataset_shown_by_its_first_name_in_any_order():
    for aliases in permutations([Alias(SNOWFLAKE, FILES), Alias(FILES, TABLE), Alias(TABLE, SNOWFLAKE)]):
        assert set(group([SNOWFLAKE, FILES, TABLE], aliases).shown.values()) == {TABLE}


def test_configured_name_is_shown_else_the_catalogs():
    names, aliases = [TABLE, FILES, SNOWFLAKE], [Alias(TABLE, SNOWFLAKE), Alias(TABLE, FILES, is_catalog=True)]
    assert set(group(names, aliases).shown.values()) == {FILES}
    assert set(group(names, aliases, [entry("SHOP.PUBLIC.ORDERS")]).shown.values()) == {SNOWFLAKE}


def test_alias_in_the_config_joins_two_names():
    shown = group([TABLE, FILES], entries=[entry("s3://lake/gold/orders", "public.orders")]).shown
    assert shown == {TABLE: FILES, FILES: FILES}


@pytest.mark.parametrize("pattern", ["s3://lake/gold/orders/*", "s3://lake/gold/orders/0?"])
def test_pattern_gathers_dated_paths(pattern):
    days = [DatasetId("s3://lake", f"gold/orders/0{day}") for day in (1, 2)]
    shown = group([*days, STAGING], entries=[entry("gold.revenue", pattern)]).shown
    assert shown == dict.fromkeys([*days, bare("gold.revenue")], bare("gold.revenue")) | {STAGING: STAGING}


def test_ambiguous_name_in_the_config_is_a_separate_dataset():
    assert group([STAGING, TABLE], entries=[entry("orders")]).targets == {
        "orders": Target(bare("orders"), (TABLE, STAGING))
    }


def test_two_names_of_one_dataset_are_not_ambiguous():
    grouping = group([TABLE, STAGING], [Alias(TABLE, STAGING, is_catalog=True)], [entry("orders")])
    assert grouping.targets == {"orders": Target(STAGING)}


def test_entry_can_refer_to_another_entry_by_a_suffix():
    grouping = group([], entries=[entry("dashboard", upstream=("revenue",)), entry("gold.revenue")])
    assert grouping.targets["revenue"] == Target(bare("gold.revenue"))


def test_config_knows_which_names_it_could_refer_to():
    pattern = DatasetRule(Declaration(), pattern="*")
    rules = DatasetRules({"shop": [entry("dashboard", upstream=("public.orders",)), pattern]})
    assert [name for name in (TABLE, STAGING, FILES, SNOWFLAKE) if rules.may_mean(name)] == [TABLE, SNOWFLAKE]
    assert (rules.edges, rules.matching) == ([("public.orders", "dashboard")], [("shop", pattern)])
