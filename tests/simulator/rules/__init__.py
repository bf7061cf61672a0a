"""The rules for messages. Each function takes a `Situation`, and yields its violations."""

from tests.simulator.rules import all_clears, closings, counts, floods, grouping, responses, silence

TITLES = {
    1: "No false all-clear",
    2: "No silence",
    3: "Few",
    4: "Always closed",
    5: "No flood",
    6: "Time cannot hide it",
    7: "Nobody disturbed",
}
CHECKS = (
    all_clears.nothing_wrong_is_called_recovered,
    silence.every_problem_is_told,
    silence.only_matching_routes_are_told,
    grouping.own_failure_is_not_buried,
    grouping.one_cause_is_one_incident,
    grouping.breaches_do_not_wander,
    counts.nothing_is_sent_twice,
    counts.threads_are_short,
    closings.alerts_end_with_their_problems,
    closings.threads_end_with_their_alerts,
    closings.closings_are_accurate,
    floods.pagers_are_not_flooded,
    responses.closed_stays_closed,
    responses.nobody_is_disturbed,
)
