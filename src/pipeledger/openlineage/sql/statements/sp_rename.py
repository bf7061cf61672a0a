"""T-SQL's sp_rename, which renames columns, indexes and constraints as well as tables."""

from pipeledger.model.ids import DatasetId
from pipeledger.openlineage.sql.cursor import Cursor, comma_separated
from pipeledger.openlineage.sql.names import Name
from pipeledger.openlineage.sql.session import Session
from pipeledger.openlineage.sql.statements.alteration import move
from pipeledger.openlineage.sql.statements.step import Step
from pipeledger.openlineage.sql.tokens import tokenize

_PARAMETERS = ("@OBJNAME", "@NEWNAME", "@OBJTYPE")
# A constraint is renamed just as a table is. These are how SQL Server, and most people, name one.
_CONSTRAINTS = ("pk_", "fk_", "uq_", "df_", "ck_")


def sp_rename(step: Step) -> None:
    session, cursor = step.session, step.cursor
    start = next(at for at, token in enumerate(cursor.tokens) if token.key == "SP_RENAME") + 1
    given = {
        one[0].key if len(one) > 1 else parameter: one[-1]
        for parameter, one in zip(_PARAMETERS, comma_separated(cursor.tokens[start:]), strict=False)
    }
    if any(one.kind not in ("string", "quoted", "word") or one.key.startswith("@") for one in given.values()):
        session.doubt(None)
        return
    kind = given["@OBJTYPE"].text.upper() if "@OBJTYPE" in given else ""
    if kind not in ("", "OBJECT"):
        return
    texts = (given[parameter].text for parameter in _PARAMETERS[:2])
    old, new = (Cursor(list(tokenize(text, session.dialect)), session.dialect).name() for text in texts)
    is_other = old[-1].startswith(_CONSTRAINTS) or (not kind and _is_part_of_table(session, old))
    if not is_other or _is_known(session, old):
        move(session, old, new[-1:])


def _is_part_of_table(session: Session, name: Name) -> bool:
    if len(name) == 3:  # a table's name can only start with the current database
        database = session.place.database
        return name[0] != database.lower() if database else name[0] == "dbo" or _is_known(session, name[:-1])
    return len(name) > 3 or (len(name) == 2 and _is_known(session, name[:-1]))


def _is_known(session: Session, name: Name) -> bool:
    key = session.key(name)
    return key in session.catalog.tables or (isinstance(key, DatasetId) and bool(session.recorded_columns(key)))
