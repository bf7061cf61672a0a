"""Validates a caller's arguments into a request, or raises one error that lists every problem."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from pipeledger.config.settings import Settings
from pipeledger.control.requests import Request, Step
from pipeledger.model.errors import ConfigError, did_you_mean
from pipeledger.model.preparation import Preparer
from pipeledger.model.redaction import Redactor
from pipeledger.store.tables.control import etl_steps

_Request = TypeVar("_Request", bound=Request)
# A ForEach may send a pending task back as it is. Of its columns, only those that name the step count.
_ECHOED = {*etl_steps.c.keys(), "SourceIdentifier", "WatermarkValue", "Active"} - {
    "ExecutionID", "ProjectCode", "ProcessLoad", "ProcessingDate", "TaskID", "WorkFlowID", "SequenceID",
}  # fmt: skip


def normalize_key(key: object) -> str:
    """Normalize a key, so that TaskID, task-id and task_id are the same."""
    return re.sub(r"[\s_-]", "", str(key)).lower().replace("organiz", "organis")


class RequestValidator:
    def __init__(self, settings: Settings) -> None:
        self._redactor = Redactor(settings.file.redact)
        self._context = {"redactor": self._redactor, "preparer": Preparer(settings.scope, self._redactor)}

    def check(
        self,
        model: type[_Request],
        arguments: Mapping[Any, Any],
        place_of: Callable[[Any], str] | None = None,
        other_keys: tuple[str, ...] = (),
    ) -> _Request:
        """Build the request. `place_of` gives a key's file and line. `other_keys` are more suggestions for a typo."""
        fields = {normalize_key(name): name for name in model.model_fields}
        is_echo = issubclass(model, Step) and "TaskName" in arguments
        keys: dict[str, Any] = {}
        problems = []
        for key, value in arguments.items():
            name = fields.get(normalize_key(key))
            if is_echo and key in _ECHOED:
                continue
            if name is None:
                known = [*fields.values(), *other_keys]
                hint = did_you_mean(str(key), known) or f" The keys here are: {', '.join(known)}."
                problems.append((key, f'"{str(key)[:80]}" is unknown.{hint}'))
            elif name in keys:
                problems.append((key, f'"{key}" and "{keys[name]}" are the same thing. Keep one.'))
            elif value is not None:
                keys[name] = key
        try:
            given = {name: arguments[key] for name, key in keys.items()}
            request = model.model_validate(given, context=self._context)
        except ValidationError as error:
            for problem in error.errors():
                name = str(problem["loc"][0])
                problems.append((keys.get(name), f"{name} {problem.get('ctx', {}).get('error', 'is missing.')}"))
        if problems:
            lines = (f"{place_of(key)}: {text}" if place_of else text for key, text in problems[:20])
            raise ConfigError(Redactor().name("\n".join(lines)))
        return request
