import pytest

from pipeledger.model.search import Search, alphabetical


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("Équipe", "équipe data"),
        ("equipe", "ÉQUIPE"),
        ("cafe", "café_sales"),
        ("caf\u00e9", "cafe\u0301"),
        ("strasse lodz", "Łódź_Straße"),
        ("istanbul", "İstanbul"),
        ("ΟΔΟΣ", "οδός"),
        ("売上", "月次売上"),
        ("data@x", "ana@x, Data@x.com"),
        ("ana@x, data@x", "ana@x, data@x"),
        ("@x.com", "bigdata@x.com"),
        ("daily orders", "orders_daily"),
        ("", ""),
    ],
)
def test_found(typed, text):
    assert Search(typed).matches(None, text)


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("data@x", "bigdata@x"),
        ("data@x", "big-data@x, big.data@x, big_data@x"),
        ("daily orders", "orders"),
        ("a_c", "abc"),
        ("a.*@", "abc@"),
        ("カ", "ガ"),
        ("://", "orders"),
    ],
)
def test_not_found(typed, text):
    assert not Search(typed).matches(text)


def test_uri_is_read_as_a_dataset_name():
    search = Search("postgresql://etl@DB/shop/public/orders")
    assert search.matches("postgres://db:5432", "shop.public.orders")
    assert not search.matches("postgres://db:54321", "shop.public.orders")


def test_order_ignores_case_and_accents():
    assert sorted(["Zoo", "étoile", "apple", "Fig", "Ébène"], key=alphabetical) == [
        *("apple", "Ébène", "étoile", "Fig", "Zoo")
    ]
