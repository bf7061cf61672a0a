"""The command that rebuilds models which no orchestrator runs."""

from pipeledger.rules.repair.reruns import Target, Work

_BUILT = ("model", "seed", "snapshot")


def dbt_commands(work: Work) -> list[list[str]]:
    # dbt builds a table as it is now, and cannot be asked for one partition.
    if any(rerun.period or rerun.part for rerun in work.reruns):
        return []
    selectors: dict[tuple[str, ...], dict[str, None]] = {}
    for target in (rerun.target for rerun in work.reruns):
        if (selector := _selector(target)) is None:
            return []
        is_dbts = target.launch and target.launch.tool == "dbt"
        selectors.setdefault(target.launch.arguments if target.launch and is_dbts else (), {})[selector] = None
    return [["dbt", "build", *arguments, "--select", *own] for arguments, own in selectors.items()]


def _selector(target: Target) -> str | None:
    launch = target.launch
    if not target.is_dataset:
        return None
    if launch and launch.tool == "dbt":
        return launch.selector or target.name.rpartition(".")[2]
    # Its manifest has not been read since an upgrade, or Dagster declares it too. Its node has dbt's unique id.
    kind, _, name = (target.node_name or "").partition(".")
    package, _, name = name.partition(".")
    return f"package:{package},resource_type:{kind},fqn:{name}" if kind in _BUILT and name else None
