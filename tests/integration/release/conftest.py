import pytest

from tests.support import first_release


@pytest.fixture(scope="session")
def first_release_source(tmp_path_factory):
    return first_release.extract(tmp_path_factory.mktemp("first_release"))
