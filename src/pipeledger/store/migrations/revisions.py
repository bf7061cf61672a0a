"""The list of revisions, read without importing Alembic so that a hook can check the store's version cheaply."""

from pathlib import Path

VERSION_TABLE = "pipeledger_alembic_version"
#: Oldest first. A migration's file name starts with its revision.
REVISIONS = tuple(sorted(path.name[:4] for path in Path(__file__).with_name("versions").glob("[0-9]*.py")))
