"""Recognises, decodes and checks the four files that dbt leaves in its target folder."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from pipeledger.common.fields import mapping, moment, text
from pipeledger.model.errors import ConfigError

MANIFEST, RUN_RESULTS, SOURCES, CATALOG = KINDS = "manifest", "run-results", "sources", "catalog"
FILE_NAMES = {kind: f"{kind.replace('-', '_')}.json" for kind in KINDS}
SIZE_LIMIT = 1024**3
#: The versions that dbt 1.7 writes.
_OLDEST = {MANIFEST: 11, RUN_RESULTS: 5, SOURCES: 3, CATALOG: 1}
_CONTENTS = {MANIFEST: ("nodes", dict), RUN_RESULTS: ("results", list), SOURCES: ("results", list)}
_CONTENTS[CATALOG] = _CONTENTS[MANIFEST]
_SCHEMA = re.compile(r"schemas\.getdbt\.com\\?/dbt\\?/([a-z-]+)\\?/v(\d{1,4})")
_HEAD_BYTES = 4_096
_AGAIN = "Copy it again, or run dbt again."


@dataclass(frozen=True)
class Artifact:
    path: Path
    kind: str
    content: Mapping[str, Any]
    generated_at: datetime
    invocation_id: str

    @property
    def started_at(self) -> datetime:
        """When its invocation started. Before dbt 1.10 this leaves out the time that parsing took."""
        elapsed = self.content.get("elapsed_time")
        seconds = elapsed if isinstance(elapsed, int | float) and 0 <= elapsed < 1e8 else 0
        started_at = moment(self.content, "metadata", "invocation_started_at")
        return started_at or self.generated_at - timedelta(seconds=seconds)

    @property
    def arguments(self) -> Mapping[str, Any]:
        return mapping(self.content, "args")

    @property
    def variables(self) -> Mapping[str, Any]:
        """Its invocation's DBT_ENV_CUSTOM_ENV_ variables, without that prefix."""
        return mapping(self.content, "metadata", "env")


def is_artifact(path: Path) -> bool:
    """Tell one of dbt's files from a file of OpenLineage events, without reading all of it."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("latin-1")
    except OSError:
        head = ""
    if '"eventTime"' in head or '"runId"' in head:
        return False
    found = _SCHEMA.search(head) if '"dbt_schema_version"' in head[:200] else None
    return bool(found and found[1] in KINDS) or path.name.lower() in FILE_NAMES.values()


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > SIZE_LIMIT:
            raise ConfigError(f"{path}: over the limit of 1 GiB for one of dbt's files.")
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read ({error.strerror}).") from None


def read_artifact(path: Path, raw: bytes | None = None) -> Artifact:
    """Decode a file, or `raw` if it was read earlier. Raise ConfigError unless it is one of dbt 1.7 or later."""
    try:
        content = json.loads(read_bytes(path) if raw is None else raw)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON, or cut short, at column {error.colno}" if error.doc.strip() else "the file is empty"
        raise ConfigError(f"{path}:{error.lineno}: {problem}. {_AGAIN}") from None
    except (ValueError, RecursionError):
        raise ConfigError(f"{path}: not JSON as dbt writes it, in UTF-8. {_AGAIN}") from None
    found = _SCHEMA.search(text(content, "metadata", "dbt_schema_version") or "")
    if found is None or (kind := found[1]) not in KINDS:
        raise ConfigError(f"{path}: not one of dbt's artifacts, since metadata.dbt_schema_version names none.")
    if int(found[2]) < _OLDEST[kind]:
        version = (text(content, "metadata", "dbt_version") or "of unknown version")[:40]
        raise ConfigError(f"{path}: written by dbt {version}. Make it again with dbt 1.7 or later.")
    generated_at, (field, shape) = moment(content, "metadata", "generated_at"), _CONTENTS[kind]
    if generated_at is None:
        raise ConfigError(f"{path}: metadata.generated_at is not a time like 2026-08-01T02:15:00Z. {_AGAIN}")
    if not isinstance(content.get(field), shape):
        raise ConfigError(f"{path}: {field} is missing, or is not as dbt writes it. {_AGAIN}")
    invocation_id = text(content, "metadata", "invocation_id") or generated_at.isoformat()
    return Artifact(path, kind, content, generated_at, invocation_id)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what a wrongly shaped entry raises into an error that names the file."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else "a value has the wrong type"
        raise ConfigError(f"{path}: an entry is not as dbt writes it: {problem}. {_AGAIN}") from error
