"""Follows a tutorial in a real shell, as its reader would.

A block that starts with a file's name is saved, and `sh` is typed. `console` is typed and its output compared, and
`text` is awaited in the terminal, where the receiver prints. Times, ids and the layout of tables are not compared.
"""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.manual import ROOT, blocks
from tests.support.waiting import free_port, wait_for

_VARYING = {
    r"\s+": " ",
    r"\d{4}-\d\d-\d\d(?:[ T]\d\d(?::|%3A)\d\d(?:(?::|%3A)\d\d(?:\.\d+)?)?(?:(?:\+|%2B)00(?::|%3A)00)?)?": "DATE",
    r"\b\d\d:\d\d\b": "DATE",
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}": "ID",
    r"\b(?:\d+(?:\.\d+)?(?:ms|[dhms]))+\b(?: ago)?|just now": "DURATION",
    r"─+": "─",
}
#: These change nothing, so a reader who was too quick types them again.
_REPORTS = re.compile(r"pipeledger (status|why|runs|repair|incidents|incident show|sla|lineage|partitions)\b")
_SHOWN_FOLDER = "/home/ann/tutorial"


def steady(text):
    for pattern, word in _VARYING.items():
        text = re.sub(pattern, word, text)
    return text.strip()


class Reader:
    def __init__(self, folder):
        self.folder = Path(folder)
        self._terminal, self._output, self._status = (self.folder / f".{name}" for name in ("terminal", "out", "code"))
        # The pages' ports may be in use here.
        self._ours = {port: str(free_port()) for port in ("3000", "8080", "8765", "9000")}
        self._ours |= {"/path/to/pipeledger": str(ROOT), _SHOWN_FOLDER: str(self.folder)}
        self._printed = {}
        self._read_up_to = 0

    def __enter__(self):
        ours = ("AIRFLOW", "DAGSTER", "PIPELEDGER", "PYTHONPATH", "VIRTUAL_ENV")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        env |= {"COLUMNS": "100", "DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false", "DAGSTER_DISABLE_TELEMETRY": "1"}
        env["PATH"] = f"{Path(sys.base_prefix, 'bin')}{os.pathsep}{env['PATH']}"
        with self._terminal.open("a") as terminal:
            self._shell = subprocess.Popen(
                ["bash"], stdin=subprocess.PIPE, stdout=terminal, stderr=terminal, cwd=self.folder, env=env, text=True
            )
        return self

    def __exit__(self, *_):
        for process in self.programs():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._shell.kill()
        self._shell.communicate()

    def programs(self):
        return psutil.Process(self._shell.pid).children(recursive=True)

    def follow(self, text):
        for block in blocks(re.sub("|".join(self._ours), lambda found: self._ours[found[0]], text)):
            if block.file_name:
                (self.folder / block.file_name).write_text(block.text)
            elif block.language == "sh":
                for line in block.text.splitlines():
                    # A command that pipeledger printed is copied from the terminal, with today's dates.
                    self.type(self._printed.get(steady(line), line))
            elif block.language == "console":
                for command, shown in block.commands:
                    self._compare(command, shown)
            else:
                assert block.language == "text", f"A reader would not know what to do with: {block.text}"
                self._await(block.text)

    def type(self, command, redirect=""):
        """Run a line in the shell. It must succeed, unless its comment says that it fails."""
        self._status.write_text("")
        self._shell.stdin.write(f"{{ {command}\n}} </dev/null {redirect}; echo $? >{self._status}\n")
        self._shell.stdin.flush()
        status = int(wait_for(self._status.read_text, command, seconds=1_800))
        output = self._output if redirect else self._terminal
        assert bool(status) == command.endswith("# this fails"), f"{command}\n{output.read_text()[-4_000:]}"

    def _compare(self, command, shown):
        def is_as_shown():
            self.type(command, f">{self._output} 2>&1")
            return steady(self._output.read_text()) == steady(shown)

        self._expect(is_as_shown, self._output.read_text, shown, seconds=120 if _REPORTS.match(command) else 0)
        self._printed |= {steady(line): line.strip() for line in self._output.read_text().splitlines()}

    def _await(self, shown):
        def unread():
            return self._terminal.read_text()[self._read_up_to :]

        self._expect(lambda: steady(shown) in steady(unread()), unread, shown, seconds=240)
        self._read_up_to += len(unread())

    def _expect(self, condition, printed, shown, seconds):
        wait_for(condition, lambda: f"what the page shows:\n{shown}\nIt printed:\n{printed()[-4_000:]}", seconds)
