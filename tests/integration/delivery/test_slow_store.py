import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pipeledger.model.errors import SlowTransactionError
from pipeledger.store.database import Store
from tests.support.cli import cli
from tests.support.past_runs import ago, past_run, store
from tests.support.sql import column, query

pytestmark = pytest.mark.slow


def sleeping(*seconds):
    return lambda connection: [connection.exec_driver_sql(f"SELECT 1 FROM pg_sleep({one})").scalar() for one in seconds]


def test_deadline_ends_a_silent_statement_and_not_a_long_transaction(postgres):
    with closing(Store(postgres.create_database())) as slow:
        assert slow.write(sleeping(*[0.1] * 12), deadline=1) == [1] * 12
        with pytest.raises(SlowTransactionError):
            slow.read(sleeping(5), deadline=1)


def test_batch_that_outlasts_the_servers_statement_timeout_is_stored_in_smaller_transactions(postgres):
    url = postgres.create_database()
    cli("db", "upgrade", "--db", url)
    hang_on_many = "BEGIN IF (SELECT count(*) FROM added) > 3 THEN PERFORM pg_sleep(9); END IF; RETURN NULL; END"
    query(url, f"CREATE FUNCTION hang_on_many() RETURNS trigger LANGUAGE plpgsql AS '{hang_on_many}'")
    trigger = "AFTER INSERT ON meta_pipeline_runs REFERENCING NEW TABLE AS added EXECUTE FUNCTION hang_on_many()"
    query(url, f"CREATE TRIGGER slow {trigger}")
    postgres.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET statement_timeout = '500ms'")
    store(*(past_run("orders", ago(hours=hours)) for hours in range(1, 7)), url=url)
    assert column(url, "SELECT total_runs FROM meta_pipeline_health") == [6]
    assert "statement timeout" in postgres.log()


def test_each_of_two_transactions_at_once_keeps_its_own_deadline(postgres):
    with closing(Store(postgres.create_database())) as slow, ThreadPoolExecutor() as threads:
        slow.open()
        patient = threads.submit(slow.read, sleeping(3), deadline=30)
        with pytest.raises(SlowTransactionError):
            slow.read(sleeping(5), deadline=1)
        assert patient.result() == [1]
        # The watchdog's thread has ended by now, and must start again.
        time.sleep(0.5)
        with pytest.raises(SlowTransactionError):
            slow.read(sleeping(5), deadline=1)
