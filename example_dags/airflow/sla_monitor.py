"""An optional DAG that checks the SLAs more often than the courier, which does so every 90 seconds."""

from datetime import timedelta

from pipeledger_airflow import sla_monitor_dag

dag = sla_monitor_dag(every=timedelta(seconds=15))
