import pytest

from pipeledger import ConfigError
from pipeledger.config.reader import read_config
from pipeledger.model import codec
from pipeledger.model.declarations import Declaration
from pipeledger.model.partitions import Partitions
from pipeledger.rules.partitions.resolution import expected_partitions

FROM_DAGSTER = Declaration(partitions=Partitions("0 * * * *", "Asia/Tokyo", style="dagster"), partitions_within="1h")


@pytest.fixture
def read(write_config):
    def read(partitions, more=""):
        entry = f"datasets:\n  - dataset: orders\n    partitions: {partitions}\n    {more}"
        return read_config(write_config(f"{entry}\ncalendars: {{office: {{timezone: Europe/Paris}}}}"), None)

    return read


def expected(file, weaker=None):
    declared = codec.decode(codec.encode(file.declared))
    return expected_partitions(declared.datasets[0].declaration.over(weaker or Declaration()), declared.calendars)


def test_entry_gives_periods_dimensions_and_waits(read):
    found = expected(read("{every: 1d, within: 6h, by: {Region: [eu, NO, 007, eu], tier: gold}, look_back: 7d}"))
    by = ("Region", ("eu", "NO", "007")), ("tier", ("gold",))
    assert found.partitions == Partitions("0 0 * * *", "UTC", by)
    assert (found.within_seconds, found.look_back_seconds) == (21_600, 604_800)


@pytest.mark.parametrize(
    ("spellings", "every"),
    [
        (["15m", "900s"], "*/15 * * * *"),
        (["1h", "60m", "Hourly", "@hourly"], "0 * * * *"),
        (["6h", "PT6H"], "0 */6 * * *"),
        (["1d", "24h", "daily", "1 day", "0 0 * * *"], "0 0 * * *"),
        (["1w", "7d", "weekly"], "0 0 * * 0"),
        (["1mo", "1 month", "monthly", "P1M"], "0 0 1 * *"),
        (["3 months", "quarterly"], "0 0 1 */3 *"),
        (["1y", "12mo"], "0 0 1 1 *"),
        (["06:30"], "30 6 * * *"),
        (["90m", "1h 30m"], "5400s"),
        (["2d"], "172800s"),
    ],
)
def test_spellings_of_every(read, spellings, every):
    assert {expected(read(f"{{every: '{one}'}}")).partitions.every for one in spellings} == {every}


def test_zone_is_its_own_then_the_calendars_then_the_entrys(read):
    both = "timezone: Asia/Tokyo\n    calendar: office"
    files = read("{every: 1d, timezone: UTC}", both), read("{every: 1d}", both), read("{every: 1d}", both[:20])
    assert [expected(file).partitions.timezone for file in files] == ["UTC", "Europe/Paris", "Asia/Tokyo"]


def test_within_and_look_back_qualify_what_the_code_declares_and_none_cancels_it(read):
    found = expected(read("{within: 2h, look_back: 2d}"), FROM_DAGSTER)
    assert (found.partitions, found.within_seconds, found.look_back_seconds) == (FROM_DAGSTER.partitions, 7200, 172800)
    assert expected(read("{within: none}"), FROM_DAGSTER).within_seconds is None
    assert expected(read("none"), FROM_DAGSTER) is None
    assert expected(read("{within: 2h}")) is None


def test_look_back_over_the_codes_periods_is_cut_at_the_limit(read):
    by_minute = Declaration(partitions=Partitions("* * * * *"))
    assert expected(read("{look_back: 3650d}"), by_minute).look_back_seconds == 100_000 * 60


def test_within_with_no_periods_is_warned_of(read):
    assert ':3: with no "every"' in read("{within: 1h, by: {region: [eu]}}").warnings[0]


@pytest.mark.parametrize(
    ("partitions", "message"),
    [
        ("daily", ':3: partitions must be "none", or have keys'),
        ("{}", ':3: partitions must be "none", or have keys'),
        ("{every: 1}", ':3: every "1" has no unit'),
        ("{every: 1M}", "could be minutes or months"),
        ("{every: 5mo}", "does not divide a year"),
        ("{every: 10s}", "too short"),
        ("{every: none}", "is not a period"),
        ("{every: '61 * * * *'}", "is not valid cron"),
        ("\n      every: 1d\n      withn: 6h", ':5: unknown key "withn". Did you mean "within"?'),
        ("{every: 1d, within: 40d}", 'Make "look_back" longer'),
        ("{timezone: UTC}", 'and no "every"'),
        ("{by: region}", ":3: by must name each dimension"),
        ("{by: [region]}", ":3: by must name each dimension"),
        ("{by: {region: }}", 'has no values for "region"'),
        ("\n      by:\n        region: eu, us", "Put a list in brackets"),
        ("\n      by:\n        Region: [[eu]]", ":5: Region must be a single value"),
        ("{by: {a=b: [x]}}", "must hold none of"),
        ("{every: 1m, by: {region: [eu, us]}}", ":3: partitions expects 100,800 partitions, over the limit of 100,000"),
    ],
)
def test_mistake_names_its_line_and_the_fix(read, partitions, message):
    with pytest.raises(ConfigError) as raised:
        read(partitions)
    assert message in str(raised.value)


@pytest.mark.parametrize("partitions", [Partitions("0 0 * * * * *"), Partitions("0 0 * * *", "Mars/Olympus")])
def test_codes_periods_that_cannot_be_worked_out_are_not_expected(partitions):
    assert expected_partitions(Declaration(partitions=partitions), ()) is None
