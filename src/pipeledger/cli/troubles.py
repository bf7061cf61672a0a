"""Shows bad and missing data."""

from collections import Counter
from collections.abc import Sequence

from pipeledger.cli import output
from pipeledger.model.formatting import counted
from pipeledger.model.results import DatasetTrouble

MOST_SHOWN = 5


def show_troubles(
    troubles: Sequence[DatasetTrouble], how_to_list: str | None, *, with_commands: bool = True, most: int = MOST_SHOWN
) -> None:
    """Print the first few, and how to list the rest. With no `how_to_list`, print all."""
    shown = troubles[:most] if how_to_list else troubles
    for one in shown:
        name = output.text(f"  {one.name}" + (f" ({one.owner})" if one.owner else ""), "bold default")
        output.item(output.state(one.state.upper()) + name, " ".join(one.message.split()))
    if hidden := troubles[len(shown) :]:
        output.say(f"... and {len(hidden):,} more ({_by_state(hidden)}). To list them: {how_to_list}", "dim")
    if with_commands:
        show_commands(shown)


def show_commands(troubles: Sequence[DatasetTrouble]) -> None:
    for command in dict.fromkeys(one.command for one in troubles):
        output.say(f"To repair: {command}")


def headline(troubles: Sequence[DatasetTrouble]) -> None:
    output.say()
    output.say(summary(troubles), "bold")
    output.say()


def summary(troubles: Sequence[DatasetTrouble]) -> str:
    return f"{counted(len(troubles), 'dataset')} with bad or missing data: {_by_state(troubles)}"


def unsurveyed_note(count: int) -> str:
    return (
        f"{counted(count, 'dataset')} below a recent change may have bad or missing data too. "
        "The next ticks will tell, and so does: pipeledger why NAME"
    )


def mention_unsurveyed(count: int) -> None:
    if count:
        output.say()
        output.paragraph(f"Note: {unsurveyed_note(count)}", "yellow")


def _by_state(troubles: Sequence[DatasetTrouble]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in Counter(one.state for one in troubles).items())
