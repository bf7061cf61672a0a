import dagster as dg

from tests.support.page_reader import reading


def test_page_of_a_failed_run_leads_to_its_newest_reexecution(deployment):
    @dg.op
    def load():
        raise ValueError("the first run fails")

    @dg.job
    def nightly():
        load()

    deployment.define(jobs=[nightly])
    first = deployment.run("nightly")
    again = deployment.instance.create_run_for_job(nightly, parent_run_id=first, root_run_id=first)
    deployment.instance.report_run_canceled(again)
    deployment.catch_up()

    [failed] = deployment.column("SELECT run_id FROM meta_pipeline_runs WHERE rerun_of IS NULL")
    with reading() as get:
        page = get(f"/runs/{failed}")
        assert "the first run fails" in page.part("failures")
        assert f"Run {again.run_id} Cancelled" in page.part("later").follow("Open it")
