"""The control API. Every response is a JSON object, the only kind that Data Factory's Web activity accepts."""

import json
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from pipeledger.control import ETLMonitor
from pipeledger.control.arguments import RequestValidator
from pipeledger.control.calls import CALLS, REGISTER, Call, as_json, path_of
from pipeledger.control.catalog import parse_catalog
from pipeledger.control.database import Database
from pipeledger.model.errors import ConfigError, did_you_mean
from pipeledger.web.request_context import Context, RequestContext

router = APIRouter(tags=["Control tables"])
_USER = "pipeledger serve"
_BODY_LIMIT = 10 * 1024 * 1024


async def _arguments(request: Request) -> dict[str, Any]:
    """Merge the query parameters with the body, which is parsed as JSON whatever its declared type."""
    body = await request.body()
    if len(body) > _BODY_LIMIT:
        raise HTTPException(413, "The request is over the limit of 10 MiB.")
    try:
        # Data Factory pastes an error's text into a body as it is, line breaks included.
        content = json.loads(body, strict=False) if body.strip() else {}
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {error}") from None
    if not isinstance(content, dict):
        raise HTTPException(400, 'The body must be a JSON object, such as {"project_code": "SALES"}.')
    return {**content, **request.query_params}


Arguments = Annotated[dict[str, Any], Depends(_arguments)]


def _run_call(context: RequestContext, call: Call, check: Callable[[RequestValidator], Any]) -> Response:
    try:
        request = check(RequestValidator(context.settings))
    except ConfigError as error:
        raise HTTPException(422, str(error)) from None
    result = Database(context.settings, context.store).run(call, request, _USER)
    return Response(as_json(result), media_type="application/json")


def _add_route(name: str, call: Call) -> None:
    def route(context: Context, arguments: Arguments) -> Response:
        return _run_call(context, call, lambda checker: checker.check(call.model, arguments))

    body = {"content": {"application/json": {"schema": call.model.model_json_schema()}}}
    path = path_of(name)
    router.post(path, name=name, description=call.summary, openapi_extra={"requestBody": body})(route)
    if call.kind == "read":
        router.get(path, include_in_schema=False)(route)


for _name, _call in CALLS.items():
    _add_route(_name, _call)


@router.post(path_of("register"))
def register(context: Context, content: Arguments) -> Response:
    """Register all that the body lists, in the shape of the YAML file, or on an error none of it."""
    return _run_call(context, REGISTER, lambda checker: parse_catalog(content, checker))


@router.post(path_of("generate_execution_id"))
def generate_execution_id() -> dict[str, str]:
    """Make a new execution id."""
    return {"ExecutionID": ETLMonitor.generate_execution_id()}


@router.post(path_of("{name}"), include_in_schema=False)
def unknown(name: str) -> None:
    known = (call.replace("_", "-") for call in (*CALLS, "register", "generate_execution_id"))
    raise HTTPException(404, f'There is no control call "{name[:80]}".{did_you_mean(name, known)}')
