"""The [pipeledger] section of Airflow's own configuration."""

from functools import cache

from airflow.configuration import conf

from pipeledger.config.loading import with_environment
from pipeledger.config.settings import Options


def airflow_options(given: Options | None = None) -> Options:
    """Return the options. Arguments override PIPELEDGER_* variables, which override the section."""
    section = Options(read_option("url"), read_option("config"), read_option("env"), read_option("home"))
    return with_environment(given or Options(), section)


# Read once: a value can come from a command or a secrets backend, which a hook must not wait for.
@cache
def read_option(name: str) -> str | None:
    return (conf.get("pipeledger", name, fallback=None) or "").strip() or None
