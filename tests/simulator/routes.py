"""Who is to be told of what, and how that is edited."""

from dataclasses import dataclass, replace
from datetime import timedelta
from fnmatch import fnmatchcase

from tests.simulator.layout import OWNERS

WEBHOOK, PAGER, CHAT = "webhook", "pager", "chat"


@dataclass(frozen=True)
class Labels:
    """What a route sees of an alert."""

    kind: str
    owners: tuple[str, ...]
    criticality: str | None
    pipeline: str | None
    dataset: str | None
    is_warning_check: bool = False


@dataclass(frozen=True)
class Route:
    #: Each route has a destination of its own.
    destination: str
    service: str = WEBHOOK
    owner: str | None = None
    kinds: tuple[str, ...] = ()
    criticality: str | None = None
    pipeline: str | None = None
    dataset: str | None = None
    remind_every: timedelta | None = None
    after: timedelta | None = None
    #: The first hour of the day in which it is told, and the first in which it is not.
    hours: tuple[int, int] | None = None

    def is_open_at(self, moment):
        return self.hours is None or (moment.hour - self.hours[0]) % 24 < (self.hours[1] - self.hours[0]) % 24

    def matches(self, labels):
        return (
            (labels.kind in self.kinds or not (self.kinds or labels.is_warning_check))
            and self.owner in (None, *labels.owners)
            and self.criticality in (None, labels.criticality)
            and (self.pipeline is None or fnmatchcase(labels.pipeline or "", self.pipeline))
            and (self.dataset is None or fnmatchcase(labels.dataset or "", self.dataset))
        )


#: It is never edited, so it sees each named cause once.
EVERYTHING = Route("everything")


def first_routes(random):
    routes = [EVERYTHING, *(_webhook(random, f"hook-{number}") for number in range(2))]
    if random.random() < 0.5:
        routes.append(Route("pager", PAGER, criticality=random.choice([None, None, "High"])))
    if random.random() < 0.3:
        routes.append(Route("chat", CHAT, owner=random.choice(OWNERS)))
    return tuple(routes)


def waiting_routes(random):
    """Return a route that incidents escalate to, and one that has working hours. Neither is edited."""
    after, owner = timedelta(minutes=random.choice([15, 30, 60])), random.choice([None, *OWNERS])
    hours = random.choice([(14, 17), (16, 13), (9, 15)])
    return (
        Route("escalation", owner=owner, after=after, remind_every=random.choice([None, timedelta(minutes=30)])),
        Route("office", owner=random.choice([None, *OWNERS]), hours=hours),
    )


def edited(random, routes, number):
    """Add a route, remove one, correct its address or change what it matches."""
    old = random.choice([route for route in routes if route.destination.startswith("hook")] or [None])
    others, fresh = tuple(route for route in routes if route != old), f"hook-{number + 2}"
    match old and random.choice(["add", "remove", "correct", "rematch"]):
        case "remove":
            return others
        case "correct":
            return (*others, replace(old, destination=fresh))
        case "rematch":
            return (*others, _webhook(random, old.destination))
    return (*routes, _webhook(random, fresh))


def _webhook(random, destination):
    choices = [
        {"owner": random.choice(OWNERS)},
        {"owner": random.choice(OWNERS), "remind_every": timedelta(hours=1)},
        {"owner": random.choice(OWNERS), "kinds": ("run_failure", "sla_breach")},
        {"kinds": ("sla_breach",)},
        {"kinds": ("run_failure", "check_failed")},
        {"criticality": "High"},
        {"pipeline": random.choice(["pipe_1*", "job_*"])},
        {"dataset": random.choice(["asset_*", "table_*"])},
    ]
    return Route(destination, **random.choice(choices))
