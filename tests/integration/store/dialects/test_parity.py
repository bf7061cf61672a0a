"""The same events give the same tables on every database."""

from tests.support.cli import cli
from tests.support.comparing import settled
from tests.support.histories import CONFIG, seeded_history
from tests.support.past_runs import store


def test_seeded_history_gives_the_tables_that_sqlite_has(store_url, write_config, tmp_path, clock):
    write_config(CONFIG)
    reference = f"sqlite:///{tmp_path / 'reference.db'}"
    history = seeded_history()
    clock.now = max(getattr(one, "reported_at", clock.now) for one in history)
    store(history, url=reference)
    for start in range(0, len(history), 97):
        store(history[start : start + 97])
    assert settled(store_url) == settled(reference)
    assert cli("verify").code == 0
