import pytest

from tests.support.sql import query


@pytest.fixture
def rows(airflow, store):
    def of(table, pipeline, *columns):
        statement = f"SELECT {', '.join(columns)} FROM {table} WHERE pipeline_name = :name ORDER BY 1"
        return [tuple(row.values()) for row in query(store, statement, name=pipeline)]

    return of
