"""What people read: the cause and its error, the owners, what is at risk and by when, in their own zone."""

import json
import re
from pathlib import Path

from tests.support.cli import cli
from tests.support.clock import at
from tests.support.marts import MARTS, build, extract


def test_manual_shows_a_real_message_and_a_whole_body(clock, write_config, chat, webhook):
    write_config(f"""
        server: {{public_url: 'https://ledger.example.com'}}
        pipelines: [{{pipeline: extract, owner: ingest, runbook: 'https://wiki.example.com/extract'}}]
        datasets: [{{match: {{name: 'mart.*'}}, due_by: '06:00'}}]
        alerts: {{routes: [{{to: ['{chat.to}', '{webhook.url}'], timezone: Europe/Paris}}]}}
    """)
    clock.store(extract(at("2026-08-04 02:00")), build(at("2026-08-04 03:00"), MARTS[:3]))
    clock.tick()
    clock.store(extract(at("2026-08-05 02:00"), error="the API is down"))
    clock.tick()
    manual = (Path(__file__).parents[4] / "docs" / "alerts.md").read_text()
    shown = dict(reversed(re.findall(r"```(text|json)\n(.*?)\n```", manual, re.DOTALL)))  # the first of each
    assert shown["text"] == f"{chat.titles()[0]}\n{chat.texts()[0]}"
    ids = dict.fromkeys(["id", "group_id", "delivery_id"])
    assert json.loads(shown["json"]) | ids == webhook.bodies[0] | ids


def test_messages_of_a_bad_night(clock, write_config, chat):
    write_config(f"""
        server: {{public_url: 'https://ledger.example.com'}}
        pipelines: [{{pipeline: extract, owner: ingest, runbook: 'https://wiki.example.com/extract'}}]
        datasets:
          - {{dataset: mart.t07, owner: finance, due_by: '05:00'}}
          - {{match: {{name: 'mart.*'}}, owner: finance, due_by: '06:00'}}
        alerts: {{routes: [{{to: '{chat.to}', timezone: America/New_York}}]}}
    """)
    clock.store(extract(at("2026-08-03 02:00")), build(at("2026-08-03 03:00"), MARTS[:8]))
    clock.tick()
    clock.store(extract(at("2026-08-04 02:00"), error="the API is down\nsince 2026-08-04 01:00:00 UTC"))
    clock.tick()
    assert chat.texts()[0].splitlines() == [
        "extract failed at 22:00 EDT on Mon 3 Aug.",
        "load: ValueError: the API is down",
        "since 2026-08-04 01:00:00 UTC",
        "Owner: ingest",
        "Repair:",
        "  Start by 00:40 EDT on Tue 4 Aug to meet mart.t07 at 01:00 EDT on Tue 4 Aug.",
        "  pipeledger repair --incident 1",
        "At risk:",
        "  mart.t07, due at 01:00 EDT on Tue 4 Aug",
        "  mart.t00, mart.t01, mart.t02, mart.t03, mart.t04 and 2 more, due at 02:00 EDT on Tue 4 Aug",
        "Incident: https://ledger.example.com/incidents/1",
        "Runbook: https://wiki.example.com/extract",
        "Incident 1 · warning · to take it: pipeledger incident ack 1",
    ]
    cli("incident", "assign", "1", "--to", "bo")
    clock.tick("2026-08-04 05:01")
    lead, error, _, *rows = chat.texts()[1].splitlines()
    assert lead.startswith("mart.t07 missed its SLA (by 05:00 UTC) at 01:00 EDT on Tue 4 Aug.")
    assert lead.endswith("It waits for extract, through raw.orders. extract failed at 22:00 EDT on Mon 3 Aug.")
    assert (error, rows[:2]) == ("load: ValueError: the API is down", ["Owner: finance", "Owner of the cause: ingest"])
    assert rows[-1] == "Incident 1 · error · assigned to bo · to take it: pipeledger incident ack 1"
    cli("incident", "close", "1", "--by", "bo")
    clock.tick()
    assert chat.titles() == ["Run failed: extract", "SLA breached: mart.t07", "Closed by hand: extract"]
