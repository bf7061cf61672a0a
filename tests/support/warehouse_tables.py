"""The 300 tables of the made-up warehouse: what each is called, what it is made from, and by which task."""

import random
from dataclasses import dataclass

from pipeledger.model.datasets import dataset_named
from pipeledger.model.events import ALL_COLUMNS, ColumnEdge
from pipeledger.model.ids import DEFAULT, DatasetId

APPLICATION = "postgres://application-primary-prod.cluster-c9ak27xq4wzt.eu-west-1.rds.example.com:5432"
WAREHOUSE = "postgres://analytics-warehouse-prod.cluster-c9ak27xq4wzt.eu-west-1.rds.example.com:5432"
OTHER_WAREHOUSE = "postgres://analytics-warehouse-prod.cluster-c9ak27xq4wzt.us-east-2.rds.example.com:5432"
SNOWFLAKE = "snowflake://acme_holdings_international-marketing_production"

#: Each reads only itself and those before it. Finance alone reads billing.
DOMAINS = {
    "product": ("customer_account", "feature_usage", "workspace_membership"),
    "supply": ("warehouse_inventory", "purchase_order", "carrier_shipment"),
    "growth": ("campaign_attribution", "trial_conversion", "referral_program"),
    "billing": ("subscription_invoice", "payment_attempt", "credit_note"),
    "finance": ("subscription_revenue", "general_ledger", "accounts_receivable"),
}
_SOURCES = ("line_items", "status_history", "adjustments", "audit_events")
_STEPS = ("deduplicated", "joined_to_accounts", "with_exchange_rates", "allocated_to_periods")
_GRAINS = ("recognition_daily", "recognition_monthly", "summary_by_region", "summary_by_segment", "forecast_weekly")
COLUMNS = (("id", "bigint"), ("account_id", "bigint"), ("amount", "numeric"), ("status", "text"))


@dataclass(frozen=True)
class Table:
    id: DatasetId
    pipeline: str
    inputs: tuple[DatasetId, ...] = ()
    column_edges: tuple[ColumnEdge, ...] = ()

    @property
    def task(self):
        return f"{'build' if self.inputs else 'load'}_{self.id.name.rpartition('.')[2].lower()}"


def _model(schema, name):
    return DatasetId(WAREHOUSE, f"analytics_prod.{schema}.{name}")


def _raw(domain, entity, part):
    return DatasetId(APPLICATION, f"application_prod.{domain}_service.{entity}_{part}")


def _staged(domain, entity, part):
    return _model(f"staging_{domain}", f"stg_{domain}_service__{entity}_{part}")


def _step(domain, entity, step):
    return _model(f"intermediate_{domain}", f"int_{entity}_{step}")


def _mart(domain, entity, grain):
    return _model(f"marts_{domain}", f"fct_{entity}_{grain}")


def _dashboard(domain, entity):
    return DatasetId(DEFAULT, f"dashboards.{domain}_leadership.{entity}_overview")


#: Its load fails. It is ten edges above FAR_DASHBOARD.
BROKEN_TABLE = _raw("billing", "subscription_invoice", "line_items")
LATE_MART = _mart("finance", "subscription_revenue", "recognition_daily")
FAR_DASHBOARD = _dashboard("finance", "subscription_revenue")
#: Nothing above it is in trouble.
HEALTHY_MART = _mart("supply", "purchase_order", "summary_by_region")
#: Over 50 tables read it. Its `id` is only ever a join key.
HUB = _model("marts_core", "dim_customer_accounts_current")
CALENDAR = _model("marts_core", "dim_fiscal_calendar_days")
#: It lies between BROKEN_TABLE and LATE_MART, and has no column lineage.
UNTRACED_TABLE = _step("billing", "subscription_invoice", "with_exchange_rates")
#: Its `status` is only ever a filter.
FILTERED_TABLE = _staged("billing", "subscription_invoice", "line_items")
#: The other project's table with the name of LATE_MART.
NAMESAKE_TABLE = DatasetId(OTHER_WAREHOUSE, LATE_MART.name)
EXPORT_TABLE = _model("exports_regulatory", "statutory_filing_submissions_by_jurisdiction")
#: Partitioned by day, each made from the one before.
PARTITIONED = (
    DatasetId("s3://acme-clickstream-landing-prod-eu-west-1", "events/web_page_views"),
    _model("staging_clickstream", "stg_clickstream__web_page_views_daily"),
    _model("marts_clickstream", "fct_web_sessions_daily"),
)


def _traced(source, *joined):
    edges = [ColumnEdge(name, "direct", source, name) for name in ("account_id", "amount")]
    if source == FILTERED_TABLE:
        edges.append(ColumnEdge(ALL_COLUMNS, "indirect", source, "status"))
    elif source.namespace == APPLICATION:
        edges += [ColumnEdge(name, "direct", source, name) for name in ("id", "status")]
    return (*edges, *(ColumnEdge(ALL_COLUMNS, "indirect", other, "id") for other in joined))


def _of_domain(domain, entities, chance):
    def table(dataset, verb, *inputs):
        has_columns = domain in ("billing", "finance") and inputs and dataset != UNTRACED_TABLE
        return Table(dataset, f"{verb}_{domain}", inputs, _traced(*inputs) if has_columns else ())

    for place, entity in enumerate(entities):
        staged = [_staged(domain, entity, part) for part in _SOURCES]
        for part, target in zip(_SOURCES, staged, strict=True):
            yield table(_raw(domain, entity, part), "ingest")
            yield table(target, "stage", _raw(domain, entity, part))
        first, second, third, last = (_step(domain, entity, step) for step in _STEPS)
        billed = _step("billing", DOMAINS["billing"][place], _STEPS[-1])
        yield table(first, "transform", *([billed] if domain == "finance" else []), staged[0], staged[1])
        yield table(second, "transform", first, staged[2], HUB)
        # With `second`, a diamond from `first` to `last`. Billing's first entity is a plain chain instead.
        is_chain = entity == "subscription_invoice"
        yield table(third, "transform", second if is_chain else first, staged[3])
        yield table(last, "transform", third, *([] if is_chain else [second]), CALENDAR)
        for grain in _GRAINS:
            neighbour = [_step(domain, entities[place - 1], _STEPS[1])] if place and chance.random() < 0.4 else []
            hub = [HUB] if grain.startswith(("recognition", "summary")) else [CALENDAR]
            yield table(_mart(domain, entity, grain), "publish", last, *neighbour, *hub)


def _own_tables():
    chance = random.Random(20)
    accounts = (_staged("product", "customer_account", part) for part in _SOURCES[:2])
    tables = [one for domain, entities in DOMAINS.items() for one in _of_domain(domain, entities, chance)]
    tables += [Table(HUB, "build_core_dimensions", tuple(accounts)), Table(CALENDAR, "build_core_dimensions")]
    return tuple(tables)


def _other_tables():
    channels = ("paid_search", "paid_social", "display_network", "affiliate_partner", "email_newsletter")
    tables = []
    for channel in channels:
        raw, mart = (
            dataset_named(SNOWFLAKE, f"marketing_prod.{schema}_{channel}_spend_by_campaign")
            for schema in ("raw_advertising.src", "marts_advertising.fct")
        )
        tables += [Table(raw, "ingest_advertising"), Table(mart, "publish_finance", (raw,))]
    marts = tuple(one.id for one in tables if one.inputs)
    return (*tables, Table(NAMESAKE_TABLE, "publish_finance", (*marts, HUB)))


OWN_TABLES = _own_tables()
OTHER_TABLES = _other_tables()
#: Each with what it shows. The config declares them.
DASHBOARDS = {
    _dashboard(domain, entity): tuple(_mart(domain, entity, grain) for grain in _GRAINS[:3])
    for domain, entities in DOMAINS.items()
    for entity in entities
} | {
    DatasetId(DEFAULT, f"dashboards.{domain}_analysts.{entity}_forecast"): (_mart(domain, entity, _GRAINS[-1]),)
    for domain, entities in DOMAINS.items()
    for entity in entities[: 1 if domain == "product" else 3]
}
