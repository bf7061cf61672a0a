"""Reads the monthly report for its page and for the API."""

from dataclasses import replace
from datetime import date
from functools import partial

from fastapi import HTTPException

from pipeledger.model.errors import UnknownNameError
from pipeledger.reports.monthly.model import MonthlyReport
from pipeledger.reports.monthly.reading import read_report
from pipeledger.reports.owners import find_owner
from pipeledger.rules.monthly.months import parse_month
from pipeledger.store.database import LONG_READ_SECONDS
from pipeledger.web.request_context import RequestContext


def month_in(text: str | None, context: RequestContext) -> date:
    try:
        return parse_month(text, context.now.date())
    except ValueError as error:
        raise HTTPException(422, f"month: {error}") from None


def report_of(context: RequestContext, month: date, limit: int | None, *, is_quick: bool = False) -> MonthlyReport:
    within = context.within
    if within.owner and not within.is_limited:
        try:
            within = replace(within, owner=context.read(partial(find_owner, typed=within.owner)))
        except UnknownNameError as error:
            raise HTTPException(404, str(error)) from None
    read = partial(read_report, within=within, month=month, now=context.now, limit=limit, is_quick=is_quick)
    return context.store.read(read, deadline=LONG_READ_SECONDS)
