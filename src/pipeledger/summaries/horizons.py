"""The horizons that a cleanup records, and what it says of a clock that it doubts."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta

from pipeledger.model.times import EARLIEST
from pipeledger.rules.retention import StoreAge
from pipeledger.store.projects import Project, ProjectId


def horizons_to_record(project: Project, wanted: Mapping[str, date], age: StoreAge) -> dict[str, date]:
    """Return all of a project's horizons. One never moves back, unless a wrong clock has put it in the future."""
    horizons = dict(project.horizons)
    for kind in _in_the_future(project, age):
        del horizons[kind]
        if (kept_from := project.kept_from(kind)) > EARLIEST:
            horizons[kind] = min(kept_from.date() + timedelta(days=1), project.horizons[kind])
    return horizons | {kind: max(day, horizons.get(kind, day)) for kind, day in wanted.items()}


def clock_warnings(age: StoreAge, projects: Mapping[ProjectId, Project]) -> Iterator[str]:
    if age.gaps:
        before, after = age.gaps[0]
        yield (
            f"The store was not used between {before} and {after}, or a clock has jumped. That time does not count "
            f"towards any retention. If today is {age.today}, run: pipeledger cleanup --trust-clock"
        )
    for (name, _), project in projects.items():
        if any(horizons_to_record(project, {}, age).get(kind) != day for kind, day in project.horizons.items()):
            yield (
                f'An earlier cleanup of project "{name}" ran on a clock that was ahead, and may have deleted rows '
                "early. To restore the daily stats, run: pipeledger rebuild-summaries --all --since 1970-01-01"
            )


def _in_the_future(project: Project, age: StoreAge) -> list[str]:
    return [kind for kind, day in project.horizons.items() if day > age.latest_day]
