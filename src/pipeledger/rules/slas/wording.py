"""An SLA's label with its cron expressions in words."""

import re

_FIELD = r"[\w*/#-]+(?:,[\w*/#-]+)*"
_DEADLINE = re.compile(
    rf"(?P<window>in the \S+ )?\b(?P<by>by|before) (?P<cron>[\d*][\d*/,-]*(?: {_FIELD}){{4}})"
    r"(?=(?P<zone> [A-Z])|,|(?P<no_zone> \(| or |$))"
)
_DAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MOST_TIMES = 4


def in_words(label: str) -> str:
    """Spell out each deadline of a label. One that has no short form in words stays cron."""

    def spelled(found: re.Match[str]) -> str:
        minutes, hours, dates, months, weekdays = found["cron"].split()
        days, times = _days(dates, months, weekdays), _times(minutes, hours)
        if days is None or times is None:
            return found[0]
        (how_often, clock), zone = times, "" if found["no_zone"] is None else " UTC"
        return " ".join(filter(None, (days, how_often, f"{found['window'] or ''}{found['by']} {clock}{zone}")))

    return _DEADLINE.sub(spelled, label)


def _times(minutes: str, hours: str) -> tuple[str, str] | None:
    """Return how often, if that needs saying, and the times on the clock."""
    if not re.fullmatch(r"\d+(,\d+)*", minutes):
        return None
    past = [f":{int(one):02}" for one in minutes.split(",")]
    if re.fullmatch(r"\d+(,\d+)*", hours):
        times = [f"{int(hour):02}{one}" for hour in hours.split(",") for one in past]
        return ("", _joined(times)) if len(times) <= _MOST_TIMES else None
    if hours == "*":
        return "hourly", _joined(past)
    if len(past) == 1 and (span := re.fullmatch(r"(\d+)-(\d+)", hours)):
        return "hourly", f"{int(span[1]):02}{past[0]} to {int(span[2]):02}{past[0]}"
    if (step := re.fullmatch(r"\*/(2|3|4|6|8|12)", hours)) and len(past) == 1:
        return f"every {step[1]} hours", f"00{past[0]} to {24 - int(step[1])}{past[0]}"
    return None


def _days(dates: str, months: str, weekdays: str) -> str | None:
    of_months = "" if months == "*" else _named(months, _MONTHS)
    if of_months is None or (dates != "*" and weekdays != "*"):  # Cron then takes either, which few expect.
        return None
    if dates != "*":
        if not re.fullmatch(r"L|\d+(,\d+)*", dates, re.IGNORECASE):
            return None
        which = "the last day" if dates.upper() == "L" else f"day {_joined(dates.split(','))}"
        return f"{which} of {of_months or 'each month'}"
    days = "" if weekdays == "*" else _named(weekdays, _DAYS)
    if days is None:
        return None
    days = "weekdays" if days == "Mon to Fri" else days
    return f"{days or 'daily'} in {of_months}" if of_months else days


def _named(field: str, names: tuple[str, ...]) -> str | None:
    known = {str(number): name for number, name in enumerate(names)} | {name.lower(): name for name in names}
    spans = [[known.get(end) or "" for end in span.split("-")] for span in field.lower().split(",")]
    return _joined([" to ".join(span) for span in spans]) if all(map(all, spans)) else None


def _joined(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
