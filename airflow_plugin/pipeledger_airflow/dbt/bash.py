"""A Bash task's dbt. Each dbt command overwrites the last one's results, so the folder is watched while it runs."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from pipeledger.common.collector import gc_paused
from pipeledger.common.threads import BackgroundCall
from pipeledger.model.errors import ConfigError
from pipeledger.model.times import utc_now
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.node import Node, dbt_of
from pipeledger_airflow.process import recorder

if TYPE_CHECKING:
    from pipeledger.dbt.artifacts import Artifact

#: dbt copies such a variable into its artifacts, which tells this attempt's from those of a task beside it.
_STAMP = "PIPELEDGER_ATTEMPT"
# dbt takes longer than this to start.
_POLL_SECONDS = 0.25
#: Once this much of manifests is kept, the last one serves the commands that follow.
_MANIFEST_BYTES = 256 * 1024 * 1024
_HEAD_BYTES = 4_096
_TARGET_ARGUMENTS = ("target", "profile", "profiles_dir", "vars")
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


class _Version(NamedTuple):
    """A result file as it was at one time, with the manifest beside it. Either may be half written."""

    path: Path
    content: bytes
    manifest: bytes | None


class _Watch:
    def __init__(self, command: str, cwd: Path | None, variables: Mapping[str, Any]) -> None:
        from pipeledger.dbt.commands import target_folders, words_of
        from pipeledger.dbt.tasks import RESULT_FILES

        self.stamp, self._started_at = str(uuid4()), utc_now()
        self._folders = target_folders(words_of(command), cwd, {name: str(value) for name, value in variables.items()})
        self._seen = {folder / name: _status(folder / name) for folder in self._folders for name in RESULT_FILES}
        self._versions: list[_Version] = []
        self._has_ended = threading.Event()
        self._polling = BackgroundCall(self._poll, "pipeledger-dbt")

    @gc_paused()
    def finish(self, node: Node) -> None:
        from pipeledger.dbt.tasks import read_manifest

        self._has_ended.set()
        self._polling.wait(_STOP_SECONDS)
        # The commands for one target share their last manifest, which is then decoded once.
        groups: dict[tuple[Path, str], list[tuple[_Version, Artifact]]] = {}
        target = ""
        for version, artifact in self._own_artifacts():
            if artifact.arguments:  # only run_results.json has them
                target = repr([artifact.arguments.get(name) for name in _TARGET_ARGUMENTS])
            groups.setdefault((version.path.parent, target), []).append((version, artifact))
        for (folder, _), group in groups.items():
            manifest = read_manifest(folder, group[-1][0].manifest)
            dbt_of(node).add(manifest, [artifact for _, artifact in group], self._folders[folder])

    def _own_artifacts(self) -> "Iterator[tuple[_Version, Artifact]]":
        from pipeledger.dbt.artifacts import read_artifact

        versions = list(self._versions)
        last = {version.path: version for version in versions}
        for version in versions:
            try:
                artifact = read_artifact(version.path, version.content)
            except ConfigError as error:
                if version is last[version.path]:
                    recorder().warn("dbt", error)
                continue
            stamp = artifact.variables.get(_STAMP)
            # A container or sudo drops the stamp, and then only the times can tell.
            if stamp == self.stamp or (stamp is None and artifact.started_at >= self._started_at):
                yield version, artifact

    def _poll(self) -> None:
        from pipeledger.dbt.artifacts import FILE_NAMES, MANIFEST, read_bytes

        has_ended, kept_bytes = False, 0
        while not has_ended:
            has_ended = self._has_ended.wait(_POLL_SECONDS)
            for path, seen in self._seen.items():
                if (status := _status(path)) and status != seen:
                    with suppress(ConfigError):
                        content, manifest = read_bytes(path), None
                        self._seen[path] = status
                        if _is_of_another(content, self.stamp):
                            continue
                        if kept_bytes < _MANIFEST_BYTES:
                            with suppress(ConfigError):
                                manifest = read_bytes(path.with_name(FILE_NAMES[MANIFEST]))
                                kept_bytes += len(manifest)
                        self._versions.append(_Version(path, content, manifest))


def _is_of_another(content: bytes, stamp: str) -> bool:
    """Tell from its head that a file is a neighbour's, so that a long task does not keep all of theirs."""
    head = content[:_HEAD_BYTES]
    return _STAMP.encode() in head and stamp.encode() not in content


def _status(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None
