from dataclasses import replace

import pytest

from pipeledger.model import codec
from pipeledger.model.events import DatasetReported, Detail, LogLine, Output
from pipeledger.model.ids import DatasetId
from pipeledger.model.oversize import encode_within_limit
from tests.support.past_runs import ago, past_run

MIB = "x" * (2**20 - 1_000)
NOW = ago(hours=1)
ORDERS = Output(DatasetId("default", "orders"), rows=3)


def encoded(*events):
    return [codec.decode(line) for line in encode_within_limit(events)]


def attempt(**detail):
    return past_run("orders", NOW, detail=Detail(**detail))[0]


def metrics(count):
    return tuple((f"m{number:02}", MIB) for number in range(count))


def test_event_just_under_the_limit_stays_whole():
    assert encoded(whole := attempt(metrics=metrics(16))) == [whole]


def test_only_what_makes_it_too_large_is_cut():
    logs = (LogLine(NOW, 0, "info", "started"),)
    large = attempt(metrics=(*metrics(17), ("rows", 3)), logs=logs, outputs=(ORDERS,))
    kept, notice = encoded(large)
    assert kept == replace(large, detail=Detail(metrics=(*metrics(4), ("rows", 3)), logs=logs, outputs=(ORDERS,)))
    assert (notice.run, notice.message.rpartition(". ")[2]) == (large.run, "Left out: 13 metrics.")


@pytest.mark.parametrize(("outputs", "left_out"), [(10, "8 metrics."), (17, "8 metrics, 13 outputs.")])
def test_outputs_are_cut_only_if_nothing_else_is_enough(outputs, left_out):
    written = tuple(replace(ORDERS, partition=f"{number:02}{MIB}") for number in range(outputs))
    assert encoded(attempt(metrics=metrics(8), outputs=written))[1].message.endswith(f"Left out: {left_out}")


def test_write_outside_a_run_loses_only_its_schema():
    assert encoded(DatasetReported(replace(ORDERS, columns=metrics(17)), NOW))[0] == DatasetReported(ORDERS, NOW)


def test_event_that_cannot_be_cut_is_dropped_alone():
    huge, finished = past_run("orders", NOW, node=MIB * 17)
    notice, kept = encoded(huge, finished)
    assert (notice.message.endswith("and was dropped."), len(notice.message) < 200, kept) == (True, True, finished)
