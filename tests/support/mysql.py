"""MariaDB and MySQL servers of our own, each on a free loopback port."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path

import pymysql

from tests.support.waiting import free_port, wait_for

_INSTALLED_BY_MAKE = Path(__file__).parents[2] / ".venvs" / "mysql" / "bin"
# Defaults that show up any statement that leans on the server's own.
_HOSTILE = ["--default-time-zone=-05:00", "--character-set-server=latin1", "--sql-mode="]
_QUICK = ["--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=0"]


def find_mariadb():
    return shutil.which("mariadbd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def find_mysql():
    """MariaDB installs a `mysqld` too, as a link to its own server."""
    found = shutil.which("mysqld", path=os.pathsep.join([str(_INSTALLED_BY_MAKE), os.environ["PATH"], "/usr/sbin"]))
    return found if found and Path(found).resolve().name == "mysqld" else None


class _Server:
    def __init__(self, user):
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="pipeledger-mysql-"))
        self._numbers = count(1)
        self._options = ["--no-defaults", f"--datadir={self._folder / 'data'}"]
        self._user = user

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        subprocess.run(self._install_command(), user=self._user, capture_output=True, check=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        address = [f"--port={self.port}", "--bind-address=127.0.0.1", f"--socket={self._folder / 'socket'}"]
        log = self._folder / "log"
        command = [*self._start_command(), *address, *_HOSTILE, *_QUICK, f"--log-error={log}"]
        self.process = subprocess.Popen(command, user=self._user, cwd=self._folder, stderr=subprocess.DEVNULL)
        wait_for(self._answers, lambda: f"{type(self).__name__}:\n{log.read_text()}")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def create_database(self):
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return f"mysql://root@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        with closing(pymysql.connect(host="127.0.0.1", port=self.port, user="root")) as connection:
            connection.cursor().execute(statement)

    def _answers(self):
        try:
            self.execute("SELECT 1")
        except pymysql.OperationalError:
            return False
        return True


class MariaDb(_Server):
    def __init__(self):
        # The server refuses to run as root.
        super().__init__("nobody" if os.geteuid() == 0 else None)
        self._options.append("--innodb-log-file-size=16M")

    def _install_command(self):
        return ["mariadb-install-db", *self._options, "--auth-root-authentication-method=normal", "--skip-test-db"]

    def _start_command(self):
        return [find_mariadb(), *self._options, "--debug-no-sync"]


class Mysql(_Server):
    def __init__(self):
        # Another user may be unable to read the checkout, where the program is.
        super().__init__(None)
        self._options += ["--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--skip-log-bin"]
        if os.geteuid() == 0:
            self._options.append("--user=root")

    def _install_command(self):
        return [find_mysql(), *self._options, "--initialize-insecure"]

    def _start_command(self):
        # The X protocol would listen on every address. Without TLS, a login needs the server's RSA key.
        return [find_mysql(), *self._options, "--mysqlx=OFF", "--tls-version="]
