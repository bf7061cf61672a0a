"""The rules for messages hold on simulated bad days."""

import pytest

from tests.simulator.simulation import simulate


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_messages_are_true_to_what_happened(seed, store_url, tmp_path):
    result = simulate(seed, tmp_path, store_url)
    assert not result.broken, "\n\n".join(result.broken.values())
