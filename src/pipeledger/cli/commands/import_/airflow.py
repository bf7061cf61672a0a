from importlib.metadata import entry_points
from importlib.util import find_spec

from pipeledger.cli import output
from pipeledger.cli.options import Since, read_time
from pipeledger.config.settings import Options
from pipeledger.model.errors import missing_extra
from pipeledger.model.formatting import counted


def command(options: Options, since: Since = None) -> None:
    """Record the runs in Airflow's own database. Run it where the `airflow` command works.

    Importing again adds only what is new.
    """
    start = read_time(since, "--since") if since else None
    importers = entry_points(group="pipeledger.importers")
    if "airflow" not in importers.names or find_spec("airflow") is None:
        raise missing_extra("airflow", "Importing Airflow's history")
    with output.progress("Importing runs") as advance:
        runs = importers["airflow"].load()(options, start, advance)
    output.say(f"Imported {counted(runs, 'run')} from Airflow.")
