"""The tab on a DAG's own page in Airflow: that pipeline's page, with no header."""

from functools import partial

from fastapi import APIRouter, HTTPException, Response

from pipeledger.model.ids import PipelineId
from pipeledger.reports.profiles import pipeline_profile
from pipeledger.web.pages.pipeline import NO_SUCH_PIPELINE, RunParams, pipeline_page
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context
from pipeledger.web.sections import SectionParams

router = APIRouter()


# The id is in the query, since a browser would drop one such as ".." from a path.
@router.get("/dag")
def dag(context: Context, sections: SectionParams, chosen: RunParams, dag_id: str) -> Response:
    scope = context.settings.scope
    key = PipelineId(dag_id, scope.project, scope.environment).key
    if not context.allowed.has_pipeline(key):
        raise HTTPException(404, NO_SUCH_PIPELINE)
    if profile := context.read(partial(pipeline_profile, within=context.allowed.only(key))):
        return pipeline_page(context, sections, profile, chosen, is_tab=True)
    return page(context, "dag_unrecorded.html", dag_id=dag_id, is_left_out=not scope.records(dag_id))
