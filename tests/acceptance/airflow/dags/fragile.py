"""Two DAGs in a file that the tests break."""

from datetime import UTC, datetime

from authoring import DAG, EmptyOperator

for name, owner in (("invoices", "finance"), ("payroll", "people")):
    with DAG(name, schedule=None, start_date=datetime(2024, 1, 1, tzinfo=UTC), tags=[f"owner:{owner}"]):
        EmptyOperator(task_id="done")
