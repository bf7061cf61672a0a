"""The courier beside an Airflow scheduler. The supervisor runs it as `python -m pipeledger_airflow.courier`."""

import signal
import threading

from pipeledger.delivery.courier import run_courier
from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger_airflow.connections import offer_connections
from pipeledger_airflow.options import airflow_options
from pipeledger_airflow.sweep import SWEEP_SECONDS, Sweep
from pipeledger_airflow.versions import mask_secrets


def main() -> None:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    offer_connections()
    run_courier(ReloadingChannel(airflow_options(), mask_secrets), Sweep(), SWEEP_SECONDS, stop)


if __name__ == "__main__":
    main()
