"""One statement, as it is carried out."""

from dataclasses import dataclass

from pipeledger.openlineage.sql.cursor import Cursor
from pipeledger.openlineage.sql.session import Session


@dataclass(frozen=True)
class Step:
    session: Session
    #: Just after the first keyword.
    cursor: Cursor
    #: The driver's row count.
    rows: int | None
    is_conditional: bool
    is_in_block: bool
