"""What the stories print."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

PIPELEDGER = Path(sys.executable).with_name("pipeledger")


def say(text):
    print(f"\n== {text}", flush=True)


def show(home, *arguments, is_quiet=False):
    if not is_quiet:
        print(f"\n$ pipeledger {shlex.join(arguments)}", flush=True)
    others = {name: value for name, value in os.environ.items() if not name.startswith("PIPELEDGER_")}
    env = others | {"PIPELEDGER_HOME": str(home)}
    subprocess.run([PIPELEDGER, *arguments], env=env, check=True, capture_output=is_quiet)
