"""The arguments of each call. Python, the command line, HTTP and YAML are all validated here."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from pipeledger.control import values
from pipeledger.control.dates import read_date, read_time
from pipeledger.control.periods import FREQUENCIES

_PARAMETER_TYPES = ("DELTA_DATE", "DELTA_ID", "FLAG", "SYSTEM")
_MODES = ("bulk", "historic", "live")
_MAX_TRACE_LENGTH = 100_000


def _unless_blank(check: Callable[[Any], Any]) -> BeforeValidator:
    """Treat blank text as None, since Data Factory and shells pass an unset value as empty text."""
    return BeforeValidator(lambda value: None if isinstance(value, str) and not value.strip() else check(value))


def _redacted_text(value: object, info: ValidationInfo) -> str:
    assert info.context is not None
    return str(info.context["redactor"].name(values.bounded_text(value)))


def _message(value: object, info: ValidationInfo) -> str:
    assert info.context is not None
    return str(info.context["preparer"].text(str(value)))


def _trace(value: object, info: ValidationInfo) -> str:
    assert info.context is not None
    return str(info.context["preparer"].text(values.any_text(value), _MAX_TRACE_LENGTH))


def _as_text(value: object) -> str:
    """Convert a parameter's value to text, since only the store knows its type."""
    return values.code(value.isoformat() if isinstance(value, date) else str(value))


Code = Annotated[str, BeforeValidator(values.code)]
ExactText = Annotated[str | None, BeforeValidator(values.exact_text)]
RedactedText = Annotated[str | None, BeforeValidator(_redacted_text)]
Message = Annotated[str | None, BeforeValidator(_message)]
Id = Annotated[int, BeforeValidator(values.identifier)]
OptionalId = Annotated[int | None, _unless_blank(values.identifier)]
Boolean = Annotated[bool, BeforeValidator(values.yes_or_no)]
OptionalDate = Annotated[date | None, _unless_blank(read_date)]
OptionalTime = Annotated[datetime | None, _unless_blank(values.timestamp)]
Frequency = Annotated[str | None, _unless_blank(values.one_of(FREQUENCIES))]
ParameterType = Annotated[str, BeforeValidator(values.one_of({name: name for name in _PARAMETER_TYPES}))]
ProcessingMode = Annotated[str, BeforeValidator(values.one_of({name: name for name in _MODES}))]


def _optional(text: str, default: Any = None) -> Any:
    return Field(default, description=text)


class Request(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class _Entry(Request):
    name: RedactedText = _optional("A name for people.")
    description: RedactedText = _optional("What it is for.")
    is_active: Boolean = _optional("False switches off every task that belongs to it.", True)


class Process(Request):
    project_code: Code = Field(description="The project.")
    process_load: Code = Field(description="The process, within its project.")


class RegisterOrganisation(_Entry):
    code: Code = Field(description="The organisation's code.")


class RegisterProject(_Entry):
    code: Code = Field(description="The project's code, unique across organisations.")
    organisation_code: Code = Field(description="The organisation that it belongs to.")


class RegisterSequence(_Entry):
    id: Id = Field(description="10 or more.")
    code: Code = Field(description="The stage's code.")
    sort_order: OptionalId = _optional("For reports. Default: the id.")


class RegisterProcess(_Entry, Process):
    owner: RedactedText = _optional("Who gets its alerts.")
    load_frequency: Frequency = _optional("D, W, M, Y or A (ad hoc). Default: D.")


class RegisterTask(Process):
    task_id: Id = Field(description="Unique within its workflow.")
    workflow_id: Id = Field(description="0 is initiation, 1 the main pass, 2 and up later passes.")
    sequence_id: Id = Field(description="The stage. Tasks of one stage may run in parallel.")
    task_name: Code = Field(description="Its name, which is also its node's name in the ledger.")
    description: RedactedText = _optional("What it does.")
    source_type: ExactText = _optional("What runs it, such as ADF_PIPELINE.")
    source_identifier: ExactText = _optional("Which notebook, pipeline or script runs it.")
    source_system_code: ExactText = _optional("The name of its watermark.")
    task_mandatory: Boolean = _optional("Whether its failure fails the execution.", True)
    load_frequency: Frequency = _optional("D, W, M, Y or A (ad hoc). Default: the process's.")
    file_name_mask: ExactText = _optional("The file's name, before its date.")
    file_extension: ExactText = _optional("Such as csv.")
    in_file_path: ExactText = _optional("The folder that it reads.")
    out_file_path: ExactText = _optional("The folder that it writes.")
    is_active: Boolean = _optional("False switches it off until it is registered again.", True)


class Parameter(Process):
    name: Code = Field(description="The parameter.")


class RegisterParameter(Parameter):
    type: ParameterType = Field(description="DELTA_DATE, DELTA_ID, FLAG or SYSTEM.")
    description: RedactedText = _optional("What it is for.")
    value_int: Annotated[int | None, _unless_blank(values.whole_number)] = _optional("A DELTA_ID's first value.")
    value_datetime: Annotated[datetime | None, _unless_blank(read_time)] = _optional("A DELTA_DATE's first value.")
    value_bit: Annotated[bool | None, _unless_blank(values.yes_or_no)] = _optional("A FLAG's first value.")


class AdvanceWatermark(Parameter):
    value: Annotated[str, BeforeValidator(_as_text)] = Field(description="A time, an id, or true or false.")


class SetProcessingMode(Process):
    mode: ProcessingMode = Field(description="bulk, historic or live.")
    date: OptionalDate = _optional("The date to process, in historic mode.")


class ProcessDay(Process):
    processing_date: OptionalDate = _optional("Default: the execution's date, else SYSDT, else today in UTC.")


class GetStatus(ProcessDay):
    execution_id: Annotated[str | None, _unless_blank(values.code)] = _optional("Only this execution.")


class TaskFilter(Request):
    task_id: OptionalId = _optional("Only this task.")
    workflow_id: OptionalId = _optional("Only this workflow.")
    sequence_id: OptionalId = _optional("Only this stage.")


class StatusReset(TaskFilter, GetStatus):
    pass


class Execution(ProcessDay):
    execution_id: Code = Field(description="Any text that is new for each try, such as the caller's run id.")


class GetPendingTasks(TaskFilter, Execution):
    pass


class Step(Execution):
    task_id: Id = Field(description="The task.")
    workflow_id: Id = Field(description="The task's workflow.")
    sequence_id: OptionalId = _optional("The task's stage. If given, it is checked.")


class StartTask(Step):
    source_type: ExactText = _optional("What runs it, such as ADF_PIPELINE.")
    source_run_id: ExactText = _optional("The run's id in that system.")
    timestamp: OptionalTime = _optional("When it happened, in ISO 8601. Default: now.")


class FinishTask(StartTask):
    log_message: Message = _optional("What happened.")
    log_code: Message = _optional("A code of your own for it.")
    started_at: OptionalTime = _optional("When the task started. Default: what start-task was told.")


class EndTask(FinishTask):
    watermark: Annotated[str | None, _unless_blank(_as_text)] = _optional(
        "Where the task's watermark moves to, in place of its start time."
    )


class FailTask(FinishTask):
    error_type: Message = _optional("The kind of error, such as its exception's class.")
    stack_trace: Annotated[str | None, BeforeValidator(_trace)] = _optional("For the run's page.")
