"""Registers organisations, projects, stages, processes and tasks."""

from sqlalchemy import Table, select

from pipeledger.control import lookups, requests
from pipeledger.control.runs import declare
from pipeledger.control.session import Session
from pipeledger.model.errors import ConfigError
from pipeledger.store.rows import Row, insert
from pipeledger.store.slas.watermarks import parameter_key, process_key
from pipeledger.store.tables import control as tables
from pipeledger.store.views.control import PROJECT, SEQUENCE

_FIRST_CUSTOM_STAGE = 10
_STAGES = (
    ("LOAD_GO", "Start the load"),
    ("LOAD_DB_CONFIG", "Load configuration from a database"),
    ("LOAD_DB_TRAN", "Load transactions from a database"),
    ("LOAD_DIM", "Load dimensions"),
    ("LOAD_TRAN", "Load transactions"),
    ("PRE_PROCESS", "Prepare the data"),
    ("PROCESS_DATA", "Process the data"),
)


def add_stages(session: Session) -> None:
    known = set(session.scalars(select(SEQUENCE.SequenceID)))
    for number, (code, name) in enumerate(_STAGES):
        if number not in known:
            stage = {"SequenceID": number, "SequenceCode": code, "SequenceName": name}
            _upsert(session, tables.etl_sequences, stage | {"SortOrder": number, "IsActive": True})


def register_organisation(session: Session, request: requests.RegisterOrganisation) -> None:
    row = {
        "OrganisationKey": lookups.etl_organisation_key(request.code),
        "OrganisationCode": request.code,
        "OrganisationName": request.name,
        "OrganisationDescription": request.description,
        "IsActive": request.is_active,
    }
    _upsert(session, tables.etl_organisations, row)


def register_project(session: Session, request: requests.RegisterProject) -> None:
    organisation = lookups.find_organisation(session, request.organisation_code)
    stored = lookups.by_key(session, PROJECT.ProjectKey, lookups.etl_project_key(request.code))
    if stored and stored["OrganisationKey"] != organisation["OrganisationKey"]:
        raise ConfigError(
            f'Project "{request.code}" belongs to organisation "{stored["OrganisationCode"]}". Project codes '
            f'are unique across organisations, so choose another for "{request.organisation_code}".'
        )
    row = {
        "ProjectKey": lookups.etl_project_key(request.code),
        "ProjectCode": request.code,
        "OrganisationKey": organisation["OrganisationKey"],
        "OrganisationCode": request.organisation_code,
        "ProjectName": request.name,
        "ProjectDescription": request.description,
        "IsActive": request.is_active,
    }
    _upsert(session, tables.etl_projects, row)


def register_sequence(session: Session, request: requests.RegisterSequence) -> None:
    if request.id < _FIRST_CUSTOM_STAGE:
        raise ConfigError(
            f"Sequence id {request.id} is kept for the built-in stages. Use {_FIRST_CUSTOM_STAGE} or more."
        )
    row = {
        "SequenceID": request.id,
        "SequenceCode": request.code,
        "SequenceName": request.name,
        "SequenceDescription": request.description,
        "SortOrder": request.sort_order,
        "IsActive": request.is_active,
    }
    _upsert(session, tables.etl_sequences, row, SortOrder=request.id)


def register_process(session: Session, request: requests.RegisterProcess) -> None:
    key = process_key(request.project_code, request.process_load)
    row = {
        "ProcessKey": key,
        "ProjectKey": lookups.find_project(session, request.project_code)["ProjectKey"],
        "ProjectCode": request.project_code,
        "ProcessLoad": request.process_load,
        "ProcessName": request.name,
        "ProcessDescription": request.description,
        "ProcessOwner": request.owner,
        "LoadFrequency": request.load_frequency,
        "IsActive": request.is_active,
    }
    declare(session, _upsert(session, tables.etl_processes, row, LoadFrequency="D"))


def register_task(session: Session, request: requests.RegisterTask) -> None:
    process = lookups.find_process(session, request)
    key, source = process["ProcessKey"], request.source_system_code
    if not lookups.by_key(session, SEQUENCE.SequenceID, request.sequence_id):
        stages = session.rows(select(tables.etl_sequences).order_by(SEQUENCE.SequenceID))
        known = (f"{stage['SequenceID']} ({stage['SequenceCode']})" for stage in stages)
        raise ConfigError(f"There is no sequence {request.sequence_id}.{lookups.registered_hint(known)}")
    if request.workflow_id == 0 and (request.task_id, request.sequence_id) != (0, 0):
        raise ConfigError(f'Workflow 0 is initiation: task 0 in sequence 0. Put "{request.task_name}" in workflow 1.')
    row = {
        "TaskKey": lookups.etl_task_key(key, request.workflow_id, request.task_id),
        "ProcessKey": key,
        "ProjectCode": request.project_code,
        "ProcessLoad": request.process_load,
        "WorkFlowID": request.workflow_id,
        "TaskID": request.task_id,
        "SequenceID": request.sequence_id,
        "TaskName": request.task_name,
        "TaskDescription": request.description,
        "SourceType": request.source_type,
        "SourceIdentifier": request.source_identifier,
        "SourceSystemCode": source,
        "ParameterKey": source and parameter_key(key, source),
        "FileNameMask": request.file_name_mask,
        "FileExtension": request.file_extension,
        "InFilePath": request.in_file_path,
        "OutFilePath": request.out_file_path,
        "LoadFrequency": request.load_frequency or process["LoadFrequency"],
        "TaskMandatory": request.task_mandatory,
        "IsActive": request.is_active,
    }
    _upsert(session, tables.etl_tasks, row)


def _upsert(session: Session, table: Table, row: Row, **defaults: object) -> Row:
    """Insert or update a row, and return it. None keeps a stored value, and empty text clears it."""
    [key] = table.primary_key
    given = {name: None if value == "" else value for name, value in row.items() if value is not None}
    stored = lookups.by_key(session, key, row[key.name])
    if stored is None:
        stored = dict.fromkeys(table.c.keys()) | defaults | given | session.audit("Created") | session.audit()
        insert(session.connection, table, [stored])
    elif changes := {name: value for name, value in given.items() if stored[name] != value}:
        session.update(table, stored, **changes)
    return stored
