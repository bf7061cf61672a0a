"""Reads the monthly report for its page and for the API."""

from datetime import date
from functools import partial

from fastapi import HTTPException

from pipeledger.reports.monthly.model import MonthlyReport
from pipeledger.reports.monthly.reading import read_report
from pipeledger.rules.monthly.months import parse_month
from pipeledger.store.database import LONG_READ_SECONDS
from pipeledger.web.request_context import RequestContext


def month_in(text: str | None, context: RequestContext) -> date:
    try:
        return parse_month(text, context.now.date())
    except ValueError as error:
        raise HTTPException(422, f"month: {error}") from None


def report_of(context: RequestContext, month: date, limit: int | None) -> MonthlyReport:
    read = partial(read_report, within=context.within, month=month, now=context.now, limit=limit)
    return context.store.read(read, deadline=LONG_READ_SECONDS)
