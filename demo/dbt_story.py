"""Runs one dbt project in three ways, each with a ledger of its own, and makes one of its tests fail."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from demo.console import say, show
from tests.support.airflow import Airflow
from tests.support.dagster import RECORDER, Dagster
from tests.support.postgres import Postgres
from tests.support.shop import EXAMPLES, Shop
from tests.support.sql import column
from tests.support.waiting import wait_for
from tests.support.webhook import Webhook

OWNERS = ("finance@example.com", "analytics@example.com", "platform@example.com", "sales@example.com")
_EDGES = "SELECT DISTINCT upstream_name || ' > ' || downstream_name FROM meta_lineage_edges WHERE is_current ORDER BY 1"


@dataclass(frozen=True)
class Outcome:
    home: Path
    #: (owner, message) pairs.
    messages: list

    @property
    def url(self):
        return f"sqlite:///{self.home}/pipeledger.db"


@contextmanager
def in_airflow(folder, env, name):
    with Airflow(folder, [EXAMPLES / f"{name}_dag.py"], env=env) as airflow:
        yield lambda: airflow.run(f"shop_{name}")


@contextmanager
def in_dagster(folder, env, _):
    def run():
        status = dagster.wait_for_run(dagster.launch("shop_dagster")).lower()
        dagster.wait_for_ticks(RECORDER)
        return status

    with Dagster(folder, {"shop": EXAMPLES / "definitions.py"}, env=env) as dagster:
        yield run


WAYS = {
    "bash": ("One Bash task under Airflow", in_airflow),
    "cosmos": ("Cosmos under Airflow", in_airflow),
    "dagster": ("dagster-dbt", in_dagster),
}


def tell(folder):
    """Return the project, and the outcome of each way."""
    with Postgres() as postgres:
        shop = Shop(folder, postgres)
        say(
            "One dbt project on PostgreSQL, in three ways. Each builds it, and then three payments lose their customer."
        )
        outcomes = {name: build_and_break(folder / name, shop, name) for name in WAYS}
    edges = {tuple(column(outcome.url, _EDGES)) for outcome in outcomes.values()}
    say("All three ledgers have the same lineage." if len(edges) == 1 else "The ledgers' lineage differs.")
    show(outcomes["bash"].home, "lineage", "sales_overview", "--upstream")
    show(outcomes["bash"].home, "lineage", "daily_sales", "--upstream", "--column", "revenue")
    return shop, outcomes


def build_and_break(folder, shop, name):
    (title, start), home = WAYS[name], folder / "ledger"
    home.mkdir(parents=True)
    url = Outcome(home, []).url
    with ExitStack() as stack:
        inboxes = {owner: stack.enter_context(Webhook()) for owner in OWNERS}
        routes = ", ".join(f"{{match: {{owner: {owner}}}, to: ['{inbox.url}']}}" for owner, inbox in inboxes.items())
        (home / "pipeledger.yaml").write_text(f"alerts: {{routes: [{routes}]}}")
        run = stack.enter_context(start(folder / "orchestrator", shop.env | {"PIPELEDGER_HOME": home}, name))
        for lost in (0, 3):
            shop.lose_customers(lost)
            print(f"   {title}: {run()}", flush=True)
        wait_for(lambda: column(url, "SELECT 1 FROM meta_pipeline_runs WHERE status = 'FAILURE'"), "the failed run")
        show(home, "tick", is_quiet=True)
        wait_for(lambda: any(inbox.bodies for inbox in inboxes.values()), "the alert")
    (home / "pipeledger.yaml").unlink()
    messages = [(owner, body) for owner, inbox in inboxes.items() for body in inbox.bodies]
    for owner, body in messages:
        print(f"   Alert to {owner}: {body['message']}", flush=True)
    return Outcome(home, messages)
