from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import TypeAdapter

from pipeledger.reports.monthly.files import MAILED_ROWS, as_csv, as_html
from pipeledger.reports.monthly.layout import lay_out
from pipeledger.reports.monthly.model import MonthlyReport
from pipeledger.rules.monthly.months import month_after, month_before
from pipeledger.web.monthly import month_in, report_of
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()
_ROWS, _MORE_ROWS = 10, 200
#: Each download's media type, writer and rows.
_FILES = {
    "html": ("text/html", as_html, MAILED_ROWS),
    "csv": ("text/csv", as_csv, None),
    "json": ("application/json", lambda report: TypeAdapter(MonthlyReport).dump_json(report, indent=2), None),
}


@router.get("/report")
def report(
    context: Context,
    month: str = "",
    rows: Annotated[int | None, Query(ge=1, le=1_000)] = None,
    format: Literal["", "html", "csv", "json"] = "",
) -> Response:
    first_day = month_in(month, context)
    if format:
        media_type, write, limit = _FILES[format]
        headers = {"Content-Disposition": f'attachment; filename="report-{first_day:%Y-%m}.{format}"'}
        content = write(report_of(context, first_day, limit and (rows or limit)))
        return Response(content, headers=headers, media_type=media_type)
    found = report_of(context, first_day, rows or _ROWS, is_quick=True)
    months = {"earlier": month_before(first_day), "later": None if found.is_partial else month_after(first_day)}
    more_rows = _MORE_ROWS if (rows or _ROWS) < _MORE_ROWS else None
    return page(context, "report.html", report=found, document=lay_out(found), more_rows=more_rows, **months)
