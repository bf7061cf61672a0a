"""A Bash task's dbt. Each dbt command overwrites the last one's results, so the folder is watched while it runs."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from pipeledger.common.threads import BackgroundCall
from pipeledger.model.errors import ConfigError
from pipeledger.model.times import utc_now
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.node import Node, dbt_of
from pipeledger_airflow.process import recorder

#: dbt copies such a variable into its artifacts, which tells this attempt's from those of a task beside it.
_STAMP = "PIPELEDGER_ATTEMPT"
# dbt takes longer than this to start.
_POLL_SECONDS = 0.25
_MOST_VERSIONS = 200
_STOP_SECONDS = 2.0


def watch_bash(task: Any, node: Node) -> Callable[[], None]:
    """Start watching when the operator asks for its environment: by then even @task.bash knows its command."""
    get_env, watches = task.get_env, list[_Watch]()

    def watching(*arguments: Any, **named: Any) -> Any:
        variables = get_env(*arguments, **named)
        with never_raises("dbt", recorder):
            command, cwd = str(task.bash_command), task.cwd and Path(task.cwd).absolute()
            if "dbt" in command.lower() or (cwd and (cwd / "dbt_project.yml").exists()):
                watches.append(_Watch(command, cwd or None, variables))
                return {**variables, f"DBT_ENV_CUSTOM_ENV_{_STAMP}": watches[-1].stamp}
        return variables

    def finish() -> None:
        vars(task).pop("get_env", None)
        for watch in watches:
            watch.finish(node)

    vars(task)["get_env"] = watching
    return finish


class _Watch:
    def __init__(self, command: str, cwd: Path | None, variables: Mapping[str, Any]) -> None:
        from pipeledger.dbt.commands import target_folders, words_of
        from pipeledger.dbt.tasks import RESULT_FILES

        self.stamp, self._started_at = str(uuid4()), utc_now()
        self._folders = target_folders(words_of(command), cwd, {name: str(value) for name, value in variables.items()})
        self._seen = {folder / name: _version(folder / name) for folder in self._folders for name in RESULT_FILES}
        #: Each new content of each file, oldest first. Some may be half written.
        self._contents: dict[Path, list[bytes]] = {}
        self._has_ended = threading.Event()
        self._polling = BackgroundCall(self._poll, "pipeledger-dbt")

    def finish(self, node: Node) -> None:
        from pipeledger.dbt.artifacts import read_artifact

        self._has_ended.set()
        self._polling.wait(_STOP_SECONDS)
        found: dict[Path, list[Any]] = {}
        for path, contents in list(self._contents.items()):
            for raw in contents:
                try:
                    artifact = read_artifact(path, raw)
                except ConfigError as error:
                    if raw is contents[-1]:
                        recorder().warn("dbt", error)
                    continue
                stamp = artifact.variables.get(_STAMP)
                # A container or sudo drops the stamp, and then only the times can tell.
                if stamp == self.stamp or (stamp is None and artifact.started_at >= self._started_at):
                    found.setdefault(path.parent, []).append(artifact)
        for folder, results in found.items():
            dbt_of(node).add(folder, results, self._folders[folder])

    def _poll(self) -> None:
        from pipeledger.dbt.artifacts import read_bytes

        has_ended = False
        while not has_ended:
            has_ended = self._has_ended.wait(_POLL_SECONDS)
            for path, seen in self._seen.items():
                if (version := _version(path)) and version != seen:
                    with suppress(ConfigError):
                        contents = self._contents.setdefault(path, [])
                        contents[_MOST_VERSIONS:] = [read_bytes(path)]
                        self._seen[path] = version


def _version(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None
