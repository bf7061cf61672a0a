"""Assets of several teams. A run's tag `broken` names those that fail in it."""

import dagster as dg

from pipeledger_dagster import PipeledgerResource, pipeledger_definitions

DATE_BY_REGION = dg.MultiPartitionsDefinition(
    {
        "date": dg.DailyPartitionsDefinition(start_date="2024-03-01"),
        "region": dg.StaticPartitionsDefinition(["apac", "us"]),
    }
)


def asset_of(team, name, **options):
    @dg.asset(name=name, group_name=team, owners=[f"team:{team}"], **options)
    def compute(context: dg.AssetExecutionContext):
        if name in context.run.tags.get("broken", "").split(","):
            raise ValueError(f"{name} is broken")

    return compute


@dg.asset_check(asset="customers")
def unique_ids():
    return dg.AssetCheckResult(passed=False, description="2 ids repeat.")


@dg.multi_asset(specs=[dg.AssetSpec("clicks", owners=["team:web"]), dg.AssetSpec("sessions", owners=["team:apps"])])
def traffic():
    yield dg.MaterializeResult(asset_key="clicks")
    raise ValueError("sessions is broken")


TEAMS = {
    "sales": ["orders"],
    "supply": ["stock"],
    "marketing": ["leads"],
    "legal": ["contracts"],
    "people": ["payroll"],
    "finance": ["invoices"],
    "support": ["refunds", "returns"],
    "crm": ["customers"],
}

defs = dg.Definitions.merge(
    dg.Definitions(
        assets=[
            *(asset_of(team, name) for team, names in TEAMS.items() for name in names),
            asset_of("regions", "bookings", partitions_def=DATE_BY_REGION),
            traffic,
        ],
        asset_checks=[unique_ids],
        jobs=[dg.define_asset_job("month_end", selection=["invoices"])],
        executor=dg.in_process_executor,
    ),
    pipeledger_definitions(PipeledgerResource(), recording_interval_seconds=1, sla_interval_seconds=1),
)
