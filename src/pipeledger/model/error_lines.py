"""Finds the lines of a long error, or of a command's output, that say what went wrong."""

import json
import re

#: How an error says that a command exited.
EXIT_STATUS = (
    r"(exit(ed)?( with)?|return(ed)?)[ _-]?(a )?(non-zero )?(exit )?(code|status)\W{0,4}\d+"
    r"|^Docker container failed: |\bError code is: -?\d+|^Command .* died with "
)
# dbt indents the database's own words below such a heading. Cosmos puts the node's name before it.
_DBT_HEADING = (
    r"(?m)\b(?:(?:Database|Runtime|Compilation|Parsing|Dependency) Error|Failure(?= in ))"
    r"(?: in [a-z_ ]{1,20} \S{1,300} \(.{0,300}\))?\r?$"
)
_DBT_TIME = r"^\d\d:\d\d:\d\d(?:\.\d+)?(?:  |$)"
_DBT_NOISE = r"(?i)\^*$|compiled (?:code|sql) at "
_CAUSE = r"(?:Error|Exception|ERROR|FATAL):\s|\bERROR \d+ \(|\bORA-\d{5}|\bMsg \d+, Level |SQL compilation error"
# How much of its line may come before the sign of a cause.
_LEAD = 120


def without_dbt_json(output: str) -> str:
    """Replace each line of dbt's `--log-format json` with its message."""
    return re.sub(r'(?m)^\{"data": .*', _logged_message, output)


def _logged_message(line: re.Match[str]) -> str:
    try:
        return str(json.loads(line[0])["info"]["msg"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return line[0]


def dbt_error_starts(text: str) -> list[int]:
    return [found.start() for found in re.finditer(_DBT_HEADING, text)]


def dbt_errors(text: str) -> list[tuple[str, ...]]:
    """Return each error that dbt reports, once: its heading, and the lines below it."""
    errors: list[list[str]] = []
    is_open = False
    for logged in text.splitlines():
        line = re.sub(_DBT_TIME, "", logged).rstrip()
        if heading := re.search(_DBT_HEADING, line):
            errors.append([heading[0]])
            is_open = True
        elif is_open and not re.match(_DBT_NOISE, line.lstrip()):
            # Some operators strip the indent.
            is_open = line.startswith(" ") or len(errors[-1]) == 1
            if is_open:
                errors[-1].append(f"  {line.lstrip()}")
    return list(dict.fromkeys(tuple(error) for error in errors if len(error) > 1))


def last_cause_start(text: str) -> int | None:
    """Return where the last exception or database error begins, which in a chain is the innermost."""
    for sign in reversed([found.start() for found in re.finditer(_CAUSE, text)][-20:]):
        if not re.search(EXIT_STATUS, text[sign : sign + 2_000].partition("\n")[0], re.IGNORECASE):
            earliest = max(0, sign - _LEAD)
            line = text.rfind("\n", earliest, sign) + 1
            return line if line or not earliest else text.rfind(" ", earliest, sign) + 1 or sign
    return None
