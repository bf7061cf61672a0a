"""A blocking asset check that keeps a collapsed or reshaped write from spreading."""

from collections.abc import Iterable
from typing import Literal

import dagster as dg

from pipeledger.model.errors import ConfigError
from pipeledger.model.gates import GateRequest, parse_block_on
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.resource import PipeledgerResource

Choice = Literal["pass", "block"]


def dataset_gate(
    asset: dg.AssetsDefinition | dg.AssetSpec | dg.AssetKey | str,
    *,
    dataset: str | None = None,
    name: str = "pipeledger_gate",
    check_schema: bool = True,
    when_unavailable: Choice = "pass",
    when_no_write: Choice = "pass",
    timeout_seconds: float = 20.0,
    block_on: str | Iterable[str] = (),
) -> dg.AssetChecksDefinition:
    """Return a check that stops what lies downstream when the asset's newest write is anomalous.

    `dataset` is the asset's name in the ledger, if that is not its key. `when_unavailable` says what
    happens when the store does not answer, and `when_no_write` when no write is on record. To "pass" then
    is to fail as a warning, which Dagster shows and which blocks nothing.

    With `block_on=("suspect", "outdated")`, or one of those, it also blocks if that write is in such a state.
    """
    try:
        states = parse_block_on(block_on)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    for setting, choice in {"when_unavailable": when_unavailable, "when_no_write": when_no_write}.items():
        if choice not in ("pass", "block"):
            raise ConfigError(f'{setting} must be "pass" or "block", not {choice!r}.')
    if isinstance(asset, str):
        key = dg.AssetKey.from_user_string(asset)
    else:
        key = dg.AssetKey.from_coercible_or_definition(asset.key if isinstance(asset, dg.AssetSpec) else asset)
    choices = {"block": "block", "unavailable": when_unavailable, "no_write": when_no_write}

    @dg.asset_check(
        asset=key,
        name=name,
        blocking=True,
        description="The newest write's row count is in its expected range, and no column is lost or retyped.",
    )
    def gate(context: dg.AssetCheckExecutionContext, pipeledger: PipeledgerResource) -> dg.AssetCheckResult:
        from pipeledger_dagster.gate_write import judge_newest_write  # no other step needs the store's code

        request = GateRequest(
            dataset or dataset_of(key).name, check_schema=check_schema, block_on=states, own_check=name
        )
        result = judge_newest_write(context, pipeledger, key, request, timeout_seconds)
        blocks = choices.get(result.verdict) == "block"
        counts = {"rows": result.rows, "expected_low": result.expected_low, "expected_high": result.expected_high}
        return dg.AssetCheckResult(
            passed=result.verdict == "pass",
            severity=dg.AssetCheckSeverity.ERROR if blocks else dg.AssetCheckSeverity.WARN,
            description=result.message,
            metadata={"verdict": result.verdict, **{k: v for k, v in counts.items() if v is not None}},
        )

    return gate
