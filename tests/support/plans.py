"""Repair plans, as the command line prints them, and a shell that carries out their steps."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.cli import cli


def steps_of(url, name):
    result = cli("repair", "--db", url, "--json", "--", name)
    assert result.code in (0, 1), result.words
    return result.json["steps"]


def run_in_shell(command, env, folder):
    env = env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"}
    done = subprocess.run(
        command, shell=True, env=env, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-3_000:]}{done.stderr[-3_000:]}"
