"""Display names for pipelines that have the same name in several projects or environments."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


def pipeline_labels(records: Iterable[Any]) -> dict[str, str]:
    """Map each pipeline's key to its name or, if that is ambiguous, to the full name that commands accept."""
    pipelines = {row.pipeline_key: (row.project, row.environment, row.pipeline_name) for row in records}
    uses = Counter(name for _, _, name in pipelines.values())
    return {key: "/".join(parts) if uses[parts[2]] > 1 else parts[2] for key, parts in pipelines.items()}
