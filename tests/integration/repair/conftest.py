import pytest

from tests.support.loads import end_of


@pytest.fixture
def clock(clock):
    clock.now = end_of(0)
    return clock
