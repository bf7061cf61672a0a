from importlib import metadata

import pytest

from pipeledger import Ledger
from tests.support.sql import column


def test_extra_brings_what_the_default_login_needs():
    [driver] = [one for one in metadata.requires("pipeledger") if one.endswith("extra == 'mysql'")]
    assert driver.startswith("pymysql[rsa]")


@pytest.mark.matrix
def test_user_with_a_password_logs_in_without_tls(mysql):
    url = mysql.create_database()
    mysql.execute("CREATE USER ledger IDENTIFIED WITH caching_sha2_password BY 'made-up'")
    mysql.execute(f"GRANT ALL ON {url.rpartition('/')[2]}.* TO ledger")
    with Ledger(url.replace("root@", "ledger:made-up@")) as ledger, ledger.run("orders"):
        pass
    assert column(url, "SELECT status FROM meta_pipeline_runs") == ["SUCCESS"]
