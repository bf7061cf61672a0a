"""Writes small artifacts in the shape that dbt does. tests/dbt checks that shape against dbt itself."""

import json
from datetime import timedelta
from uuid import uuid4

SERVER = "postgres://db.example.com:5432"
PROFILES = """
shop:
  target: prod
  outputs:
    prod: {type: postgres, host: db.example.com, port: 5432, dbname: dw, schema: marts, password: made-up-Zq81x}
"""
_VERSIONS = {"manifest": 12, "run-results": 6, "sources": 3, "catalog": 1}


class DbtProject:
    """Nodes are named as in `ref`. Each command writes to `target`, as a new invocation."""

    def __init__(self, folder, *, adapter="postgres", profiles=PROFILES):
        self.folder, self.target, self.adapter = folder, folder / "target", adapter
        self.target.mkdir(parents=True)
        (folder / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
        if profiles:
            (folder / "profiles.yml").write_text(profiles)
        self.sections = {"nodes": {}, "sources": {}, "exposures": {}, "groups": {}, "unit_tests": {}}
        self.ids, self.variables = {}, {}

    def add(self, kind, name, parents=(), section="nodes", **fields):
        self.ids[name] = key = f"{kind}.shop.{name}"
        node = {"resource_type": kind, "name": name, "unique_id": key, "package_name": "shop", "config": {}}
        self.sections[section][key] = node | {"depends_on": {"nodes": [self.ids[one] for one in parents]}} | fields
        return self

    def model(self, name, *parents, sql=None, materialized="table", meta=None, kind="model", **fields):
        place = {"database": "dw", "schema": "marts", "alias": name, "relation_name": f'"dw"."marts"."{name}"'}
        config = {"materialized": materialized, "meta": meta or {}}
        return self.add(kind, name, parents, **place | {"config": config, "compiled_code": sql} | fields)

    def source(self, name, **fields):
        return self.add("source", name, (), "sources", database="dw", schema="raw", identifier=name, **fields)

    def test(self, name, *parents, severity="ERROR", **fields):
        attached = self.ids[parents[0]] if len(parents) == 1 else None
        return self.add("test", name, parents, **{"config": {"severity": severity}, "attached_node": attached} | fields)

    def exposure(self, name, *parents):
        return self.add("exposure", name, parents, "exposures", owner={"email": "sales@example.com"})

    def remove(self, name):
        for section in self.sections.values():
            section.pop(self.ids[name], None)

    def parse(self, at):
        self.invocation_id, self._started_at = str(uuid4()), at
        self._write("manifest", at, self.sections, project_name="shop", adapter_type=self.adapter)
        return self.target

    def build(self, at, command="build", only=None, arguments=None, **outcomes):
        """Give each node a second. An outcome is a row count, a status, or a status with a count or a message."""
        self.parse(at)
        results = []
        for key, node in (self.sections["nodes"] | self.sections["unit_tests"]).items():
            if node["config"].get("materialized") != "ephemeral" and (only is None or node["name"] in only):
                results.append({"unique_id": key} | _result(node, outcomes.get(key, outcomes.get(node["name"])), at))
                at += timedelta(seconds=1)
        arguments = {"which": command, "project_dir": str(self.folder)} | (arguments or {})
        self._write("run-results", at, {"results": results, "elapsed_time": len(results), "args": arguments})
        return self.target

    def freshness(self, at, **loaded_at):
        self.parse(at)
        results = [
            {"unique_id": self.ids[name], "max_loaded_at": when.isoformat(), "snapshotted_at": at.isoformat()}
            | {"criteria": self.sections["sources"][self.ids[name]].get("freshness")}
            for name, when in loaded_at.items()
        ]
        self._write("sources", at, {"results": results})
        return self.target

    def catalog(self, at, **tables):
        self.build(at, "generate")
        content = {"nodes": {}, "sources": {}}
        for name, columns in tables.items():
            listed = {one: {"name": one, "type": columns[one], "index": n} for n, one in enumerate(columns, 1)}
            content["sources" if self.ids[name].startswith("source") else "nodes"][self.ids[name]] = {"columns": listed}
        self._write("catalog", at, content)
        return self.target

    def _write(self, kind, at, content, **more):
        metadata = {
            "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{kind}/v{_VERSIONS[kind]}.json",
            "dbt_version": "1.11.0",
            "generated_at": at.isoformat(),
            "invocation_id": self.invocation_id,
            "invocation_started_at": self._started_at.isoformat(),
            "env": self.variables,
        }
        path = self.target / f"{kind.replace('-', '_')}.json"
        path.write_text(json.dumps({"metadata": metadata | more} | content))


def _result(node, outcome, at):
    is_test = node["resource_type"] in ("test", "unit_test")
    status, extra = outcome if isinstance(outcome, tuple) else (outcome, None)
    if not isinstance(status, str):
        status, extra = ("pass", 0) if is_test else ("success", 10 if status is None else status)
    timing = {"name": "execute", "started_at": at.isoformat(), "completed_at": (at + timedelta(seconds=1)).isoformat()}
    count = extra if isinstance(extra, int) else None
    return {
        "status": status,
        "timing": [] if status == "skipped" else [timing],
        "adapter_response": {"rows_affected": 1 if is_test else count},
        "message": extra if isinstance(extra, str) else None,
        "failures": count if is_test else None,
        "relation_name": node.get("relation_name"),
    }


def shop(folder, **options):
    """payments > staged > (settled) > sales > daily > overview, and refunds beside them."""
    project = DbtProject(folder, **options).source("payments")
    project.model(
        "staged", "payments", materialized="view", sql="select id, cents / 100 as amount from dw.raw.payments"
    )
    project.model("settled", "staged", materialized="ephemeral")
    project.model("sales", "settled", meta={"owner": "finance"}, sql="select * from dw.marts.staged")
    project.test("not_null_sales_id", "sales")
    project.model("daily", "sales", meta={"owner": "analytics"}, sql="select sum(amount) as total from dw.marts.sales")
    project.model("refunds", "payments", meta={"owner": "support"})
    return project.exposure("overview", "daily")
