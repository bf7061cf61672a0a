from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson
from pipeledger.config.settings import Options
from pipeledger.doctor import check_setup

PANEL = commands.UPKEEP


def command(options: Options, as_json: AsJson = False) -> None:
    """Check the config, store, spool, ticks, routes and plugins, changing nothing. Exit 1 if one fails."""
    checks = check_setup(options)
    if as_json:
        output.print_json(checks)
    else:
        output.table(
            ["", "Check", output.Column("Finding", folds=True)],
            [(output.state(check.verdict), check.topic, output.text(check.message)) for check in checks],
        )
    if any(check.verdict == "FAIL" for check in checks):
        output.exit_with_findings()
