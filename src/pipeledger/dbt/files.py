"""Sorts the files given to `ingest` into dbt's target folders and the rest."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeledger.dbt.artifacts import FILE_NAMES, MANIFEST, Artifact, is_artifact, read_artifact
from pipeledger.dbt.profiles import target_folder
from pipeledger.model.errors import ConfigError

#: dbt writes these too. They mark its folder, and hold nothing to ingest.
_OTHERS = ("graph_summary.json", "semantic_manifest.json", "perf_info.json")
_MAKE_ONE = "Run dbt, or `dbt parse`, to make one."


def in_place_of_project(path: Path) -> Path:
    """Return the target folder of a dbt project's folder, and any other path as it is."""
    if not (path / "dbt_project.yml").is_file():
        return path
    folder = target_folder(path, os.environ)
    if not any(folder.glob("*.json")):
        raise ConfigError(f"{folder / FILE_NAMES[MANIFEST]}: no such file. {_MAKE_ONE}")
    return folder


def split_artifacts(files: Sequence[Path]) -> tuple[dict[Path, list[Path]], list[Path]]:
    """Return dbt's artifacts by folder, and the files that are not dbt's."""
    folders: dict[Path, list[Path]] = {}
    others = []
    for path in dict.fromkeys(files):
        if path.is_file() and is_artifact(path):
            folders.setdefault(path.parent, []).append(path)
        elif path.name in _OTHERS:
            folders.setdefault(path.parent, [])
        else:
            others.append(path)
    return folders, others


def read_folder(folder: Path, files: Iterable[Path]) -> tuple[Artifact | None, list[Artifact], list[ConfigError]]:
    """Return a folder's newest manifest, its other artifacts, and why any could not be read."""
    artifacts, problems, paths = [], [], list(files)
    beside = folder / FILE_NAMES[MANIFEST]
    for path in paths:
        try:
            artifacts.append(read_artifact(path))
        except ConfigError as error:
            problems.append(error)
    manifests = [artifact for artifact in artifacts if artifact.kind == MANIFEST]
    if not manifests and beside not in paths and beside.is_file():
        return read_folder(folder, [*paths, beside])
    if not manifests and (artifacts or not problems) and beside not in paths:
        problems.append(ConfigError(f"{beside}: no such file. dbt's other files need it. {_MAKE_ONE}"))
    newest = max(manifests, key=lambda manifest: manifest.generated_at, default=None)
    return newest, [artifact for artifact in artifacts if artifact.kind != MANIFEST], problems
