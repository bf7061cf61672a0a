"""What the ledger says about the config's one provider."""

from tests.support.cli import cli
from tests.support.sql import column


def totals():
    """Return the counts that are not zero."""
    [status] = cli("providers", "--json").json
    return {name: status[name] for name in ("delivered", "waiting", "set_aside", "dropped") if status[name]}


def errors(url):
    return " ".join(column(url, "SELECT error_message FROM meta_observability_errors"))
