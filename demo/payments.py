"""The files that the example DAG `ingest_payments` loads, over a bad five days."""

from datetime import UTC, datetime, timedelta

_LATE, _WRONG = (1, 2), 3
_FINISHED = "SELECT state FROM dag_run WHERE dag_id = 'ingest_payments' AND end_date IS NOT NULL ORDER BY logical_date"


class Payments:
    """Two days' files have not arrived, and the next has its signs reversed. `folder` is where Airflow runs."""

    def __init__(self, folder):
        today = datetime.now(UTC).date()
        self.days = [str(today - timedelta(days=back)) for back in range(5, 0, -1)]
        self.amounts = {day: [100 * number, 250, 1_000] for number, day in enumerate(self.days, 1)}
        self.env = {"EXAMPLE_FIRST_DAY": self.days[0]}
        self._inbox = folder / "inbox"
        self._inbox.mkdir(parents=True)
        for index, day in enumerate(self.days):
            if index not in _LATE:
                self._send(day, sign=-1 if index == _WRONG else 1)

    def correct(self):
        for day in self.days:
            self._send(day)

    def load(self, airflow):
        """Let the DAG catch up, and return the state of each day's run."""
        airflow.api("PATCH", "dags/ingest_payments", {"is_paused": False})
        airflow.wait(lambda: len(airflow.query(_FINISHED)) >= len(self.days), "the payments")
        return {day: run["state"] for day, run in zip(self.days, airflow.query(_FINISHED), strict=False)}

    def build(self, dagster, first, last):
        """Build these days' takings and the total in one run, and return its status."""
        ends = {"start": self.days[first], "end": self.days[last]}
        tags = {f"dagster/asset_partition_range_{name}": day for name, day in ends.items()}
        return dagster.wait_for_run(dagster.launch("takings", tags=tags))

    def _send(self, day, sign=1):
        (self._inbox / f"payments-{day}.csv").write_text("\n".join(str(sign * cents) for cents in self.amounts[day]))
