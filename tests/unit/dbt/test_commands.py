from pathlib import Path

import pytest

from pipeledger.dbt.commands import target_folders, words_of


@pytest.mark.parametrize(
    ("command", "cwd", "wanted"),
    [
        ("dbt build", "/p", "/p/target"),
        ("cd /srv && cd 'my shop'; dbt run", None, "/srv/my shop/target"),
        ("(cd ~/shop && dbt run)", None, "/home/etl/shop/target"),
        ('dbt run --project-dir="$ROOT/shop" --target-path out', None, "/srv/shop/out"),
        ("export DBT_PROJECT_DIR=${ROOT}/a\ndbt run", None, "/srv/a/target"),
        ("DBT_TARGET_PATH=/tmp/t dbt run --project-dir shop", "/p", "/tmp/t"),
        ("cd /a && dbt run && cd /b && dbt run", None, "/a/target"),
        ("dbt run --project-dir /a && dbt run --project-dir /b", None, "/a/target"),
    ],
)
def test_command_says_where_dbt_writes(command, cwd, wanted):
    assert Path(wanted) in target_folders(words_of(command), cwd and Path(cwd), {"HOME": "/home/etl", "ROOT": "/srv"})


def test_flags_and_assignments_reach_the_profile():
    [settings] = target_folders(
        words_of("PGHOST=eu dbt build -t prod --profiles-dir /etc/dbt"), Path("/p"), {}
    ).values()
    assert settings == {"PGHOST": "eu", "DBT_TARGET": "prod", "DBT_PROFILES_DIR": "/etc/dbt", "DBT_PROJECT_DIR": "/p"}


def test_temporary_folder_is_not_watched():
    assert target_folders(words_of("dbt build"), None, {}) == {}
