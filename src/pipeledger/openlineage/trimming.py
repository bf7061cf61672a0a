"""Brings a large event within the limit, by leaving out the facets that pipeledger does not read."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from pipeledger.model.oversize import EVENT_LIMIT
from pipeledger.openlineage.assertions import ASSERTION_FACETS, FACET_HOLDERS
from pipeledger.openlineage.emission import OWN_FACET
from pipeledger.openlineage.scanner import Scanner

#: For an event's whole text, with the facets that are not read.
TEXT_LIMIT = 256 * 1024 * 1024
PIECE = 1024 * 1024

# What each member costs at least, kept or not, so that millions of tiny ones are refused quickly too.
_MEMBER_COST = 32
_AIRFLOW = ("airflow", "airflowDagRun", "airflowState", "airflow_version")
_PRODUCERS = ("processing_engine", "checkpoints", "dbt_run", "dbt_version", "test")
_RUN = frozenset(("parent", "parentRun", "nominalTime", "errorMessage", OWN_FACET, *_AIRFLOW, *_PRODUCERS))
_JOB = frozenset(("ownership", "jobType", "airflow", "dbt_node"))
_INPUT = frozenset(("symlinks", "dbt_model", *ASSERTION_FACETS))
_OUTPUT = _INPUT | {"schema", "columnLineage", "lifecycleStateChange", "outputStatistics", "stats", OWN_FACET}
#: The shape of an event, down to each set of facets that are read. Whatever it does not name is kept.
READ: dict[str, Any] = {
    "run": {"facets": _RUN},
    "job": {"facets": _JOB},
    "inputs": [dict.fromkeys(FACET_HOLDERS, _INPUT)],
    "outputs": [dict.fromkeys(FACET_HOLDERS, _OUTPUT)],
    "dataset": dict.fromkeys(FACET_HOLDERS, _OUTPUT),
}


class TooLargeError(ValueError):
    def __init__(self, place: str = "") -> None:
        most = f", most of it in {place[:200]}" if place else ""
        super().__init__(f"over the limit of 16 MiB for the parts of one event that are read{most}. Send less there.")


def read_trimmed(scanner: Scanner) -> Any:
    """Parse the event that comes next, without its unread facets. Raise ValueError, with the reason, if that fails."""
    try:
        if scanner.peek() != "{":
            raise EOFError
    except EOFError:
        raise TooLargeError from None
    trimmer = _Trimmer(scanner)
    try:
        trimmer.copy(READ, "")
        return json.loads("".join(trimmer.kept), strict=False)
    except EOFError:
        raise ValueError("not valid JSON (it is cut short). Mend or remove it.") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON ({error.msg.removesuffix(' at').lower()}). Mend or remove it.") from None


def check_size(event: object) -> None:
    """Raise TooLargeError if a parsed event would be refused as text."""
    sizes: Counter[str] = Counter()
    total = 0
    for place, part in _read_parts(event, READ, ""):
        try:
            size = len(json.dumps(part, separators=(",", ":"), ensure_ascii=False, skipkeys=True, default=_plain))
        except (RecursionError, ValueError):
            continue  # the check of its depth refuses it
        sizes[place] += size
        if (total := total + size) > EVENT_LIMIT:
            raise TooLargeError(sizes.most_common(1)[0][0])


def _read_parts(value: object, shape: Any, place: str) -> Iterator[tuple[str, object]]:
    if isinstance(shape, list) and isinstance(value, list | tuple):
        for item in value:
            yield from _read_parts(item, shape[0], place)
    elif isinstance(shape, dict | frozenset) and isinstance(value, Mapping):
        for key, member in value.items():
            if _is_read(shape, key):
                yield from _read_parts(member, _shape_of(shape, key), f"{place}.{key}".lstrip("."))
    else:
        yield place, value


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else None


def _is_read(shape: Any, key: str) -> bool:
    return isinstance(shape, dict) or key in shape


def _shape_of(shape: Any, key: str) -> Any:
    return shape.get(key) if isinstance(shape, dict) else None


class _Trimmer:
    def __init__(self, scanner: Scanner) -> None:
        self.kept: list[str] = []
        self._scanner, self._total = scanner, 0
        self._sizes: Counter[str] = Counter()

    def copy(self, shape: Any, place: str) -> None:
        if isinstance(shape, list) and self._scanner.accept("["):
            self._copy_members("[", "]", shape, place)
        elif isinstance(shape, dict | frozenset) and self._scanner.accept("{"):
            self._copy_members("{", "}", shape, place)
        else:
            self.kept += self._value(place)

    def _copy_members(self, opener: str, closer: str, shape: Any, place: str) -> None:
        self.kept.append(opener)
        separator, has_more = "", not self._scanner.accept(closer)
        while has_more:
            self._charge(place, _MEMBER_COST)
            if isinstance(shape, list):
                self.kept.append(separator)
                self.copy(shape[0], place)
                separator = ","
            elif _is_read(shape, key := self._key(place)):
                self.kept.append(f"{separator}{json.dumps(key)}:")
                self.copy(_shape_of(shape, key), f"{place}.{key[:100]}".lstrip("."))
                separator = ","
            else:
                for _ in self._scanner.value():
                    pass
            if not (has_more := self._scanner.accept(",")):
                self._expect(closer)
        self.kept.append(closer)

    def _key(self, place: str) -> str:
        if self._scanner.peek() != '"':
            raise json.JSONDecodeError("Expecting a name in double quotes", "", 0)
        key: str = json.loads("".join(self._value(place)), strict=False)
        self._expect(":")
        return key

    def _expect(self, character: str) -> None:
        if not self._scanner.accept(character):
            raise json.JSONDecodeError(f"Expecting '{character}'", "", 0)

    def _value(self, place: str) -> Iterator[str]:
        for block in self._scanner.value():
            self._charge(place, len(block))
            yield block

    def _charge(self, place: str, size: int) -> None:
        self._sizes[place] += size
        self._total += size
        if self._total > EVENT_LIMIT:
            raise TooLargeError(self._sizes.most_common(1)[0][0])
