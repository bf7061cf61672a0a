"""A freshness policy gets the verdict that Dagster's own evaluator gives it."""

import asyncio
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import dagster as dg
import pytest
from dagster._core.definitions.freshness_evaluator import FRESHNESS_EVALUATORS_BY_POLICY_TYPE
from dagster._core.events import StepMaterializationData
from dagster._core.loader import LoadingContextForTest
from dagster._core.test_utils import freeze_time

from pipeledger import Ledger
from tests.support.dagster_versions import FreshnessPolicy

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)
STATES = {"PASS": "MET", "WARN": "AT_RISK", "FAIL": "BREACHED"}
MIDNIGHT = datetime(2026, 3, 6, tzinfo=UTC)


def materialize(instance, at):
    data = StepMaterializationData(dg.AssetMaterialization("orders"))
    event = dg.DagsterEvent("ASSET_MATERIALIZATION", "", event_specific_data=data)
    instance.store_event(dg.EventLogEntry(None, "debug", "", "", at.timestamp(), dagster_event=event))


def dagsters_verdict(instance, policy, at):
    node = SimpleNamespace(key=dg.AssetKey("orders"), freshness_policy_or_from_metadata=policy)
    evaluator = FRESHNESS_EVALUATORS_BY_POLICY_TYPE[type(policy)]()
    with freeze_time(at):
        return STATES[asyncio.run(evaluator.evaluate_freshness(LoadingContextForTest(instance), node)).value]


def test_cron_policy_is_met_only_from_the_start_of_its_window(deployment):
    policy = FreshnessPolicy.cron("0 9 * * *", HOUR, "America/New_York")
    deployment.define(assets=[dg.AssetSpec("orders", freshness_policy=policy)])
    verdicts = []
    # Too early, late, at the window's start, and a minute before it. The clocks go forward on the third day.
    writes = [MIDNIGHT + HOUR * hours for hours in (12.5, 20, 24 + 13, 48 + 12 - 1 / 60, 72 + 12.5)]
    with Ledger() as ledger:
        for written, until in zip(writes, [*writes[1:], writes[-1] + 48 * HOUR], strict=True):
            materialize(deployment.instance, written)
            deployment.catch_up()
            times = [written + MINUTE * 5 + HOUR * hours for hours in range((until - written) // HOUR)]
            ours = [ledger.freshness(at)[0].state for at in times]
            assert ours == [dagsters_verdict(deployment.instance, policy, at) for at in times], written
            verdicts.append(set(ours))
    assert verdicts == [{"MET", "BREACHED"}, {"MET"}, {"MET"}, {"MET", "BREACHED"}, {"MET", "BREACHED"}]


@pytest.mark.parametrize(
    ("config", "label"),
    [
        ("datasets: []", "in the 1h before 0 9 * * *"),
        ("datasets: [{dataset: orders, due_by: '10:00'}]", "by 0 10 * * *"),
    ],
)
def test_deadline_in_the_config_replaces_the_policys_window(deployment, write_config, config, label):
    write_config(config)
    deployment.define(assets=[dg.AssetSpec("orders", freshness_policy=FreshnessPolicy.cron("0 9 * * *", HOUR))])
    deployment.catch_up()
    assert deployment.column("SELECT sla_label FROM meta_dataset_freshness") == [label]


def define_orders(deployment, warn_window):
    policy = FreshnessPolicy.time_window(72 * HOUR, warn_window)
    deployment.define(assets=[dg.AssetSpec("orders", freshness_policy=policy)])
    deployment.catch_up()
    return policy


def state_at(deployment, clock, at):
    clock.tick(at)
    [state] = deployment.column("SELECT state FROM meta_dataset_freshness")
    return state


def test_warn_window_puts_it_at_risk_until_it_is_written_or_breached(deployment, clock, configure, webhook):
    configure()
    start, states = datetime.now(UTC), []
    for written, ages in [(start, (1, 23.9, 24.1, 30)), (start + 31 * HOUR, (1, 24.1, 71.9, 72.1))]:
        clock.now = written + MINUTE
        materialize(deployment.instance, written)
        policy = define_orders(deployment, 24 * HOUR)
        for at in (written + age * HOUR for age in ages):
            states.append(state_at(deployment, clock, at))
            assert states[-1] == dagsters_verdict(deployment.instance, policy, at), at
    assert states == ["MET", "MET", "AT_RISK", "AT_RISK", "MET", "AT_RISK", "AT_RISK", "BREACHED"]
    # The sensor does not tick while the days pass.
    assert [told[:2] for told in webhook.told() if told[1] != "source_silent"] == [
        ("opened", "sla_at_risk"),
        ("resolved", "sla_at_risk"),
        ("opened", "sla_at_risk"),
        ("opened", "sla_breach"),
    ]


@pytest.mark.parametrize(("alerts", "warned"), [("", "AT_RISK"), ("early_warning: false", "MET")])
def test_warn_window_counts_from_when_it_is_added_until_it_is_removed(deployment, clock, configure, alerts, warned):
    configure(alerts=alerts)
    clock.now = start = datetime.now(UTC)
    materialize(deployment.instance, start)
    states = []
    for hours, warn_window in [(61, None), (62, 24 * HOUR), (63, None)]:
        define_orders(deployment, warn_window)
        states.append(state_at(deployment, clock, start + hours * HOUR))
    assert states == ["MET", warned, "MET"]
