"""DAGs whose tries Airflow 3.4 numbers in another way, and renumbers as it upgrades its database."""

from datetime import timedelta

from authoring import DAG, EmptyOperator, task


@task
def fails_on(tries, ti):
    if ti.try_number in tries:
        raise ValueError(f"try {ti.try_number}")


with DAG("cleared", schedule=None):
    breaks, mends = fails_on.override(task_id="breaks")([2]), fails_on.override(task_id="mends")([1])
    breaks >> fails_on.override(task_id="cut_off")([])
    mends >> EmptyOperator(task_id="let_through")
    [breaks, mends] >> EmptyOperator(task_id="never_starts")
    EmptyOperator(task_id="empty")

with DAG("mapped", schedule=None):
    fails_on.override(task_id="load", retries=1, retry_delay=timedelta(0)).expand(tries=[[], [1]])

for name in ("marked_success", "marked_failed", "waiting"):
    with DAG(name, schedule=None):
        fails_on.override(task_id="load", retries=1, retry_delay=timedelta(days=1))([1])
