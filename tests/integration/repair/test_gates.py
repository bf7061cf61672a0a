"""Gates that block on suspect or outdated writes."""

from dataclasses import replace
from datetime import timedelta

import pytest

from pipeledger.delivery.backends.sql import SqlBackend
from pipeledger.model.gates import RecentWrite, UnrecordedWrite, parse_block_on
from pipeledger.model.ids import DEFAULT, DatasetId
from tests.support.cli import cli
from tests.support.loads import end_of, load
from tests.support.volumes import gate

BOTH = ("suspect", "outdated")


@pytest.fixture
def marked(clock):
    for day in (1, 2):
        clock.store(load("raw", day), load("clean", day, ["raw"], hour=2))
    cli("mark-bad", "raw", "--since", "2026-12-03", "--reason", "doubled rows")


@pytest.mark.usefixtures("store_url", "marked")
def test_gate_blocks_on_a_suspect_write_only_if_told_to():
    assert [gate("clean", block_on=states).verdict for states in ((), ("outdated",))] == ["pass", "pass"]
    result = gate("clean", block_on=BOTH)
    assert (result.verdict, result.message) == (
        "block",
        "clean (2026-12-02) is suspect. It was built from raw (2026-12-02), which was marked as bad: doubled rows. "
        "To repair: pipeledger repair raw",
    )


@pytest.mark.usefixtures("marked")
def test_bad_partition_does_not_block_the_next_good_one(clock):
    clock.store(load("raw", 3), load("clean", 3, ["raw"], hour=2))
    result = gate("clean", block_on=BOTH)
    assert (result.verdict, "It has 1 other partition with bad data" in result.message) == ("pass", True)


def test_gate_blocks_on_an_outdated_write_until_it_is_rebuilt(clock):
    clock.store(load("raw", 1), load("clean", 1, ["raw"], hour=2), load("raw", 1, hour=3))
    assert gate("clean", block_on=("suspect",)).verdict == "pass"
    assert "is outdated. It was built before raw (2026-12-01) was written again" in gate("clean", block_on=BOTH).message
    clock.store(load("clean", 1, ["raw"], hour=4))
    assert gate("clean", block_on=BOTH).verdict == "pass"


@pytest.mark.usefixtures("marked")
def test_repair_that_is_not_recorded_yet_is_not_blocked(clock):
    clock.now += timedelta(hours=1)
    fixed_at = clock.now - timedelta(minutes=5)
    own = RecentWrite(None, clock.now, clock.now, period_end=end_of(2))
    fix = RecentWrite(DatasetId(DEFAULT, "raw"), fixed_at, fixed_at, period_end=end_of(2))
    verdicts = [gate("clean", block_on=BOTH, recent_writes=writes).verdict for writes in ((own,), (own, fix))]
    assert verdicts == ["block", "pass"]
    assert (
        gate("clean", block_on=BOTH, write=UnrecordedWrite("load", clock.now, period_end=end_of(2))).verdict == "block"
    )


def test_gates_own_failure_does_not_block_it_again(clock):
    clock.store(load("raw", 1, check=False))
    assert [gate("raw", block_on=BOTH, own_check=name).verdict for name in ("gate", "not_null")] == ["block", "pass"]


@pytest.mark.usefixtures("marked")
def test_server_that_ignores_the_option_does_not_pass(monkeypatch):
    judge = SqlBackend.gate
    monkeypatch.setattr(SqlBackend, "gate", lambda self, request: judge(self, replace(request, block_on=())))
    result = gate("clean", block_on=BOTH)
    assert (result.verdict, "too old to tell whether clean is suspect or outdated" in result.message) == ("block", True)


def test_states_are_checked():
    assert (parse_block_on("Outdated"), parse_block_on({"outdated", "suspect"})) == (("outdated",), BOTH)
    with pytest.raises(ValueError, match='block_on has "stale"'):
        parse_block_on(["stale"])
