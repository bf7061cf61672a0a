"""Rule 1: nothing is called recovered while it is failed or breached."""

import re

from tests.simulator.observations import names_in
from tests.simulator.situation import Violation

_ALL_CLEAR = re.compile(r"recovered|no longer late|meets its SLA|well again|is fixed|succeeded at", re.IGNORECASE)
# One partition may have succeeded while another is failed.
_ONE_PARTITION = re.compile(r"\w+ \(partition \w+\) succeeded at")


def nothing_wrong_is_called_recovered(situation):
    truth = situation.truth
    for message in situation.received:
        for name in sorted(_called_recovered(message)):
            if problem := truth.failed_or_breached(name):
                rule = 6 if truth.has_future_run(problem.job) else 1
                text = f"{message.destination} was told that {name} has recovered, during the {problem}"
                yield Violation(rule, text, name, message.incident, message.destination)


def _called_recovered(message):
    sentences = re.split(r"\.\s|\n", _ONE_PARTITION.sub("", message.text))
    names = {name for sentence in sentences if _ALL_CLEAR.search(sentence) for name in names_in(sentence)}
    return names | {message.subject, *message.affected} if message.outcome == "recovered" else names
