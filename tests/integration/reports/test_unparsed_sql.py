from tests.support.cli import cli


def test_doctor_names_the_task_until_its_sql_is_read(ledger):
    def lines_after_run(**metrics):
        with ledger.run("nightly") as run, run.node("merge") as node:
            for name, value in metrics.items():
                node.metric(name, value)
        return cli("doctor").words

    assert "nightly, task merge: 2 SQL statements could not be read" in lines_after_run(sql_statements_unparsed=2)
    assert "could not be read" not in lines_after_run(note="sql_statements_unparsed")
