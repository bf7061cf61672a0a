"""The tutorials, followed as they are written, from the install on. With `-s`, each prints how long it took."""

import time

import psutil
import pytest

from tests.support.manual import page, sections
from tests.support.reader import Reader

INSTALL, STOP = "1. Install", "Stop"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    environments = {}

    def environment(name):
        if name not in environments:
            with Reader(tmp_path_factory.mktemp(name)) as reader:
                reader.follow(sections(page(name))[INSTALL])
            environments[name] = reader.folder / "tutorial" / ".venv"
        return environments[name]

    return environment


def follow(environment, folder, steps, stop):
    with Reader(folder) as reader:
        reader.type(f". {environment}/bin/activate")
        started_at = time.monotonic()
        reader.follow("".join(steps))
        programs = reader.programs()
        assert programs
        for program in programs:
            if program.is_running() and program.status() != psutil.STATUS_ZOMBIE:
                listening = {one.laddr.ip for one in program.net_connections() if one.status == psutil.CONN_LISTEN}
                assert listening <= {"127.0.0.1", "::1"}, program.cmdline()
        reader.follow(stop)
        print(f"\nIt took {time.monotonic() - started_at:.0f} seconds after the install.")


@pytest.mark.parametrize("name", ["tutorial-airflow", "tutorial-dagster"])
def test_tutorial_prints_what_it_shows(name, installed, tmp_path):
    steps = sections(page(name))
    del steps[INSTALL]
    stop = steps.pop(STOP)
    follow(installed(name), tmp_path, steps.values(), stop)


def test_bad_morning_prints_what_it_shows(installed, tmp_path):
    tutorial = sections(page("tutorial-airflow"))
    start = [text for heading, text in tutorial.items() if heading.startswith(("2.", "3."))]
    follow(installed("tutorial-airflow"), tmp_path, [*start, page("bad-morning")], tutorial[STOP])
