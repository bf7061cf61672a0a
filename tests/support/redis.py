"""A real Redis on a loopback port, which keeps nothing on disk."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.programs import require
from tests.support.waiting import free_port, wait_for


@contextmanager
def redis_server():
    """Yield its URL."""
    program = shutil.which("redis-server")
    require(program, "Redis is missing. Install it: apt-get install redis-server")
    port = free_port()

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(is_up, "Redis")
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            process.kill()
