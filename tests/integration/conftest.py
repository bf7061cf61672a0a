import pytest


@pytest.fixture
def lake_url(tmp_path):
    return f"delta://{tmp_path / 'lake'}"
