"""Ingesting a project of 5,000 models, and what reading it adds to a task, beside parsing the same JSON."""

import argparse
import gc
import json
import os
import random
import re
import subprocess
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median
from uuid import uuid4

from benchmarks.timing import engines, scratch_home, seconds
from pipeledger import Ledger
from pipeledger.common.collector import gc_paused
from pipeledger.config.loading import load_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.delivery.column_tracing import trace_columns
from pipeledger.delivery.dbt_ingestion import ingest_folder
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from tests.support.dbt_artifacts import PROFILES

DBT = Path(__file__).parents[1] / ".venvs" / "dbt" / "bin" / "dbt"
MODELS, SOURCES, COLUMNS, ROUNDS = 5_000, 200, 10, 3


def parse_project(folder):
    """Have dbt parse models that each join two earlier ones, document ten columns, and test one of them twice."""
    chance, names = random.Random(1), [f"column_{number}" for number in range(COLUMNS)]
    (folder / "models").mkdir(parents=True)
    (folder / "dbt_project.yml").write_text("{name: shop, profile: shop}")
    (folder / "profiles.yml").write_text(PROFILES.replace("port:", "user: etl, port:"))
    tables, models = [f"source('raw', 'feed_{number}')" for number in range(SOURCES)], []
    for number in range(MODELS):
        left, right = chance.sample(tables[-1_000:], 2)
        selected = ",\n  ".join(f"coalesce(a.{name}, b.{name}) as {name}" for name in names)
        (folder / "models" / f"model_{number}.sql").write_text(
            f"select\n  {selected}\nfrom {{{{ {left} }}}} a\njoin {{{{ {right} }}}} b on a.column_0 = b.column_0\n"
            "where a.column_1 <> 'deleted'"
        )
        columns = [{"name": name, "description": f"What {name} of model {number} holds."} for name in names]
        columns[0]["tests"] = ["unique", "not_null"]
        config = {"materialized": "table", "meta": {"owner": f"team{number % 20}@example.com"}}
        models.append(
            {"name": f"model_{number}", "description": f"Model {number}.", "config": config, "columns": columns}
        )
        tables.append(f"ref('model_{number}')")
    sources = [{"name": "raw", "tables": [{"name": f"feed_{number}"} for number in range(SOURCES)]}]
    (folder / "models" / "sources.yml").write_text(json.dumps({"version": 2, "sources": sources}))
    for start in range(0, MODELS, 50):
        (folder / "models" / f"{start}.yml").write_text(
            json.dumps({"version": 2, "models": models[start : start + 50]})
        )
    quiet = os.environ | {"DO_NOT_TRACK": "1"}
    subprocess.run([DBT, "parse", "--quiet", "--target-path", "parsed"], cwd=folder, env=quiet, check=True)


def write_target(project, *, is_built, is_bare=False):
    """Write a new invocation's artifacts: the manifest alone, or compiled and with results as `dbt build` has them."""
    manifest, now = json.loads((project / "parsed" / "manifest.json").read_bytes()), utc_now()
    times = {"generated_at": now.isoformat(), "invocation_started_at": now.isoformat()}
    manifest["metadata"] |= times | {"invocation_id": str(uuid4())}
    if is_bare:
        models = {key: node for key, node in manifest["nodes"].items() if key.startswith("model.")}
        manifest["nodes"] = {key: node | {"columns": {}, "description": ""} for key, node in models.items()}
        for name in ("parent_map", "child_map"):
            manifest[name] = {key: [one for one in manifest[name][key] if one in models] for key in models}
    files, results = {"manifest": manifest}, []
    for key, node in manifest["nodes"].items() if is_built else ():
        sql = re.sub(r"\{\{ ref\('(\w+)'\) }}", r'"dw"."marts"."\1"', node["raw_code"])
        node["compiled_code"] = re.sub(r"\{\{ source\('raw', '(\w+)'\) }}", r'"dw"."raw"."\1"', sql)
        span = {"started_at": (now - timedelta(seconds=2)).isoformat(), "completed_at": now.isoformat()}
        results.append(
            {"unique_id": key, "status": "pass" if key.startswith("test") else "success"}
            | {"timing": [span | {"name": step} for step in ("compile", "execute")]}
            | {"adapter_response": {"rows_affected": 100}, "compiled_code": node["compiled_code"]}
        )
    if is_built:
        version = {"dbt_schema_version": "https://schemas.getdbt.com/dbt/run-results/v6.json"}
        files["run_results"] = {
            "metadata": manifest["metadata"] | version,
            "results": results,
            "args": {"which": "build"},
        }
    (project / "target").mkdir(exist_ok=True)
    for path in (project / "target").iterdir():
        path.unlink()
    for name, content in files.items():
        (project / "target" / f"{name}.json").write_text(json.dumps(content))
    return sorted((project / "target").iterdir())


def beside_parsing(files, work):
    """Time `json.loads` as it is, then with Python's collector paused as ours is, and then the work."""

    def parse():
        return [json.loads(path.read_bytes()) for path in files]

    times = []
    for timed in (parse, gc_paused()(parse), work):
        gc.collect()
        times.append(seconds(timed))
    return times


def report(label, pairs):
    parsing, paused, taken = (median(column) for column in zip(*pairs, strict=True))
    print(
        f"{label}: {taken:.2f} s, {taken / parsing:.1f} times parsing, {taken / paused:.1f} times if paused", flush=True
    )


def ingesting(engine, new_store, project):
    manifest, build = {"is_built": False}, {"is_built": True}
    stories = [
        {"a new manifest with no tests or docs": manifest | {"is_bare": True}},
        {"a new manifest": manifest, "that manifest after another command": manifest},
        {"a first build": build, "a later build": build},
    ]
    times = {}
    for steps in stories * ROUNDS:
        with open_channel(new_store()) as channel:
            for label, options in steps.items():
                files = write_target(project, **options)
                work = partial(ingest_folder, channel, project / "target", files)
                times.setdefault(label, []).append(beside_parsing(files, work))
    for label, pairs in times.items():
        report(f"{engine}, {label}", pairs)
    with open_channel(new_store()) as channel:
        tracing(engine, channel, project)


def open_channel(url):
    channel = Channel(Recorder(load_settings(Options(url))))
    channel.backend.deliver([])  # makes the tables
    return closing(channel)


def tracing(engine, channel, project):
    for label in ("new", "unchanged"):
        ingest_folder(channel, project / "target", write_target(project, is_built=True))
        started = time.perf_counter()
        parsed = trace_columns(channel.backend.store, print)
        print(f"{engine}, tracing {label} SQL: {parsed:,} queries parsed in {time.perf_counter() - started:.1f} s")


def in_a_task(home, project):
    """Time all that a task does before its events are in the spool."""
    pairs = []
    for number in range(ROUNDS):
        os.environ["PIPELEDGER_HOME"] = str(home / str(number))
        with Ledger() as ledger, ledger.run("nightly") as run:
            attempt = ExitStack()
            attempt.callback(attempt.enter_context(run.node("dbt")).dbt, project)
            pairs.append(beside_parsing(write_target(project, is_built=True), attempt.close))
    report("In a task, a whole build", pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Path, help="A folder to keep the project in, since dbt takes minutes.")
    with scratch_home() as home:
        project = parser.parse_args().project or home / "shop"
        if not project.exists():
            print(f"dbt parses the project in {seconds(parse_project, project):.0f} s")
        print(f"The manifest has {(project / 'parsed' / 'manifest.json').stat().st_size / 1e6:.0f} MB")
        with engines(home) as stores:
            for engine, new_store in stores.items():
                ingesting(engine, new_store, project)
        in_a_task(home, project)


if __name__ == "__main__":
    main()
