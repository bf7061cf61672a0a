"""Plays one seed, and checks the rules after every tick."""

from collections import Counter
from dataclasses import dataclass, field

from tests.simulator.causes import awaits_a_report, names_an_injected_fault, scored_messages
from tests.simulator.driver import driving
from tests.simulator.rules import CHECKS
from tests.simulator.scenario import Scenario
from tests.simulator.situation import Situation, Violation
from tests.simulator.story import story_of


@dataclass
class Result:
    seed: int
    #: The story of the first violation of each rule that was broken.
    broken: dict[int, str] = field(default_factory=dict)
    #: The story of each named cause that was no injected fault.
    wrong_causes: list[str] = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)


def simulate(seed, folder, url):
    """`folder` and the store at `url` must be empty."""
    scenario, result, played = Scenario(seed), Result(seed), []
    situation = Situation(scenario.layout, scenario.faults)
    with driving(scenario, folder, url) as driver:
        for step in scenario.steps:
            seen = driver.play(step)
            played.append((step, seen))
            situation.advance(step, seen)
            for violation in (violation for check in CHECKS for violation in check(situation)):
                if violation.rule not in result.broken:
                    result.broken[violation.rule] = story_of(violation, scenario, played)
            scored = scored_messages(situation)
            for message in scored:
                is_informed = not awaits_a_report(situation, scenario.faults, message)
                is_right = names_an_injected_fault(situation, scenario.faults, message)
                result.counts.update(
                    {"fully reported": int(is_informed), "right of those": int(is_informed and is_right)}
                )
                if not is_right:
                    text = f"{message.cause_subject} is not the cause of the {message.kind} of {message.subject}"
                    wrong = Violation(0, text, message.subject, message.incident)
                    result.wrong_causes.append(story_of(wrong, scenario, played))
            result.counts.update(
                ticks=1,
                kills=int(seen.was_killed),
                races=int(step.is_raced),
                messages=len(seen.messages),
                responses=len(seen.responses),
                escalations=sum(map(_has_just_escalated, situation.changed_threads)),
                causes=len(scored),
            )
    result.counts.update(runs=len(scenario.runs), alerts=len(situation.alerts), incidents=len(situation.members))
    return result


def _has_just_escalated(thread):
    return thread.destination == "escalation" and thread.is_open and len(thread.openings) == 1
