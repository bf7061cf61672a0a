"""The control tables, under the names of the ETL Monitor convention."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Date, Index, Integer, Table, Text
from sqlalchemy.sql.elements import quoted_name

from pipeledger.store.tables import columns
from pipeledger.store.types import Id, Timestamp, Word


def unquoted(name: str) -> str:
    """Leave the name's case to the engine, so that users' unquoted queries find it on PostgreSQL too."""
    return quoted_name(name, quote=False)


def _required(kind: Any, *names: str) -> "list[Column[Any]]":
    return columns.required(kind, *map(unquoted, names))


def _optional(kind: Any, *names: str) -> "list[Column[Any]]":
    return columns.optional(kind, *map(unquoted, names))


def _table(name: str, key: str, *parts: Any) -> Table:
    return Table(unquoted(name), columns.metadata, columns.key(unquoted(key)), *parts)


def _audit(*events: str) -> "list[Column[Any]]":
    return [
        column
        for event in events or ("Created", "LastUpdated")
        for column in (*_required(Timestamp, f"{event}On"), *_required(Text, f"{event}By"))
    ]


etl_organisations = _table(
    "ETLOrganisation",
    "OrganisationKey",
    *_required(Text, "OrganisationCode"),
    *_optional(Text, "OrganisationName", "OrganisationDescription"),
    *_required(Boolean, "IsActive"),
    *_audit(),
)

etl_projects = _table(
    "ETLconfigProject",
    "ProjectKey",
    *_required(Text, "ProjectCode", "OrganisationCode"),
    *_optional(Text, "ProjectName", "ProjectDescription"),
    *_required(Boolean, "IsActive"),
    *_audit(),
    *_required(Id, "OrganisationKey"),
)

etl_sequences = Table(
    unquoted("ETLconfigSequence"),
    columns.metadata,
    columns.key(unquoted("SequenceID"), Integer),
    *_required(Text, "SequenceCode"),
    *_optional(Text, "SequenceName", "SequenceDescription"),
    *_required(Integer, "SortOrder"),
    *_required(Boolean, "IsActive"),
    *_audit(),
)

etl_processes = _table(
    "ETLconfigProcess",
    "ProcessKey",
    *_required(Text, "ProjectCode", "ProcessLoad"),
    *_optional(Text, "ProcessName", "ProcessDescription", "ProcessOwner"),
    *_required(Word, "LoadFrequency"),
    *_required(Boolean, "IsActive"),
    *_audit(),
    *_required(Id, "ProjectKey"),
)

etl_tasks = _table(
    "ETLconfigTasks",
    "TaskKey",
    *_required(Text, "ProjectCode", "ProcessLoad"),
    *_required(Integer, "WorkFlowID", "TaskID", "SequenceID"),
    *_required(Text, "TaskName"),
    *_optional(Text, "TaskDescription", "SourceType", "SourceIdentifier", "SourceSystemCode"),
    *_optional(Text, "FileNameMask", "FileExtension", "InFilePath", "OutFilePath"),
    *_required(Word, "LoadFrequency"),
    *_required(Boolean, "TaskMandatory", "IsActive"),
    *_audit(),
    *_required(Id, "ProcessKey"),
    # The parameter that SourceSystemCode names, whether or not it exists.
    *_optional(Id, "ParameterKey"),
    Index("ix_etl_tasks_process", "ProcessKey"),
)

etl_parameters = _table(
    "ETLconfigParameters",
    "ParameterKey",
    *_required(Text, "ProjectCode", "ProcessLoad", "ParameterName"),
    *_optional(Text, "ParameterDescription"),
    *_required(Word, "ParameterType"),
    *_optional(BigInteger, "ValueINT"),
    *_optional(Timestamp, "ValueDateTime"),
    *_optional(Boolean, "ValueBIT"),
    *_audit(),
    *_required(Id, "ProcessKey"),
    # Counts the changes made by hand, so that a task sees one that was made while it ran.
    *_required(Integer, "Revision"),
    # How fresh the last value showed the data to be. Clearing the value keeps it.
    *_optional(Timestamp, "FreshAsOf"),
    Index("ix_etl_parameters_process", "ProcessKey"),
)

etl_steps = _table(
    "ETLProcessingSteps",
    "StepKey",
    *_required(Date, "ProcessingDate"),
    *_required(Text, "ProjectCode", "ProcessLoad", "ExecutionID"),
    *_required(Integer, "WorkFlowID", "TaskID", "SequenceID", "Attempts"),
    *_required(Word, "Status"),
    *_required(Text, "TaskName", "SequenceCode"),
    *_required(Boolean, "TaskMandatory"),
    *_optional(Text, "SourceSystemCode", "FullFileName", "InFilePath", "OutFilePath"),
    *_required(Boolean, "ForceSkip"),
    *_optional(Timestamp, "StartTime", "EndTime"),
    *_optional(Integer, "DurationSeconds"),
    *_optional(Text, "LogMessage", "LogType", "LogCode", "SourceType", "SourceRunID"),
    *_audit("LastUpdated"),
    # Another execution has done the task for this period.
    *_required(Boolean, "IsSuperseded"),
    *_required(Id, "ProcessKey", "ExecutionKey", "TaskKey"),
    *_required(Date, "PeriodStart"),
    *_required(Timestamp, "QueuedOn"),
    # How often it has ended, and the last of its execution's runs that it took part in.
    *_required(Integer, "Tries"),
    *_optional(Integer, "RunNumber", "WatermarkRevision"),
    Index("ix_etl_steps_execution", "ExecutionKey"),
    Index("ix_etl_steps_process", "ProcessKey", "ProcessingDate"),
    Index("ix_etl_steps_task", "TaskKey", "ProcessingDate"),
    Index("ix_etl_steps_status", "Status"),
    Index("ix_etl_steps_updated", "LastUpdatedOn"),
)

etl_logs = _table(
    "ETLsysLogs",
    "LogKey",
    *_required(Date, "ProcessingDate"),
    *_required(Text, "ProjectCode", "ProcessLoad"),
    *_optional(Text, "SourceType", "RunID", "ExecutionID"),
    *_required(Text, "ActivityName"),
    *_required(Word, "OperationName", "Level"),
    *_required(Timestamp, "LogTimeUTC"),
    *_required(Text, "Message"),
    *_optional(Id, "StepKey", "ParameterKey"),
    *_optional(Timestamp, "FreshAsOf"),
    Index("ix_etl_logs_parameter", "ParameterKey", "LogTimeUTC"),
    Index("ix_etl_logs_time", "LogTimeUTC"),
)

#: An execution's date, even if it has no step, and which of its runs in the ledger is the current one.
control_executions = Table(
    "meta_control_executions",
    columns.metadata,
    columns.key("execution_key"),
    *columns.required(Id, "process_key"),
    *columns.required(Text, "project_code", "process_load", "execution_id"),
    *columns.required(Date, "processing_date"),
    *columns.required(Boolean, "is_historic"),
    *columns.required(Integer, "run_number"),
    *columns.optional(Word, "run_status"),
    *columns.optional(Timestamp, "run_start_at", "run_end_at"),
    *columns.required(Timestamp, "created_at", "updated_at"),
    Index("ix_control_executions_updated", "updated_at"),
)
