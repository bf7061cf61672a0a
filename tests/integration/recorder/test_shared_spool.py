import os
import stat
import tempfile
from functools import partial
from pathlib import Path

import pytest

from pipeledger.delivery.batches import all_batches
from pipeledger.recorder.spool import Spool
from tests.support.past_runs import ago, past_run
from tests.support.processes import in_child
from tests.support.spools import recorder

ANA, BEN, TEAM = 61_001, 61_002, 61_000
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Changing the user needs root.")


@pytest.fixture
def home(monkeypatch):
    """In /tmp, since other users cannot enter pytest's folder."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("PIPELEDGER_HOME", folder)
        yield Path(folder)


def use_the_spool():
    spooling = recorder()
    spooling.record(past_run("orders", ago(hours=1)))
    spooling.spool.drops.add(1)
    spooling.spool.set_aside("same", b"{", "damaged")
    spooling.spool.mark_down()
    assert spooling.spool.is_marked_down()


def take_everything(events):
    taking = recorder()
    assert sum(piece.content.count(b"\n") for batch in all_batches(taking, taking.spool) for piece in batch) == events


@needs_root
@pytest.mark.parametrize("mode", [0o777, 0o1777, 0o2770, 0o770])
def test_users_who_may_write_the_home_share_its_spool_whatever_their_umask(home, mode):
    os.chown(home, 0, TEAM)
    home.chmod(mode)
    for user in (ANA, BEN):
        in_child(use_the_spool, user=user, group=TEAM, umask=0o077)
    in_child(partial(take_everything, 4), user=BEN, group=TEAM)
    state = recorder().spool.state()
    assert (state.waiting, state.dropped) == (0, 2)
    assert [path for path in home.rglob("*") if path.stat().st_mode & stat.S_IRWXO & ~mode] == []


@needs_root
def test_spool_whose_folders_alone_were_opened_up_is_shared_and_an_unreadable_file_blocks_no_other(home):
    def record_and_drop():
        recorder().record(past_run("orders", ago(hours=1)))
        recorder().spool.drops.add(1)

    in_child(record_and_drop, umask=0o077)
    for folder in (home, *filter(Path.is_dir, home.rglob("*"))):
        folder.chmod(0o777)
    (private,) = recorder().spool.files()
    in_child(record_and_drop, user=BEN)
    in_child(partial(take_everything, 2), user=BEN)
    assert private in recorder().spool.files()
    assert recorder().spool.state().dropped == 2


@pytest.mark.parametrize(("umask", "allowed"), [(0o077, 0o700), (0o022, 0o755)])
def test_new_home_in_a_folder_like_tmp_stays_private(home, monkeypatch, umask, allowed):
    home.chmod(0o1777)
    monkeypatch.setenv("PIPELEDGER_HOME", str(home / "own"))
    in_child(use_the_spool, umask=umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.rglob("*")} == {allowed, allowed & 0o666}


def test_link_in_a_counters_place_is_not_followed(home):
    spool = Spool(home / "spool" / "store", 1)
    spool.folder.mkdir(parents=True)
    (home / "other").write_text("kept")
    (spool.folder / "blocks").symlink_to(home / "other")
    assert spool.write(past_run("orders", ago(hours=1)))
    spool.tidy()
    assert (home / "other").read_text() == "kept"
