"""The arguments that lead Dagster's command line to a code location."""

import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import dagster as dg

from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.storage import LoadableTargetOrigin


@dataclass(frozen=True)
class CodeSource:
    #: For a command that loads the code itself. Empty if it is not known.
    arguments: tuple[str, ...] = ()
    #: For one that leaves its runs to the daemon, which finds their code by the location's name.
    workspace_arguments: tuple[str, ...] = ()


@lru_cache(maxsize=8)
def code_source(origin: LoadableTargetOrigin | None, catalog: RepoCatalog, home: str) -> CodeSource:
    """`home` is the instance's folder."""
    if origin is None or catalog.definition is None:
        return CodeSource()
    targets = {
        "--package-name": origin.package_name,
        "-m": origin.module_name,
        "--autoload-defs-module-name": getattr(origin, "autoload_defs_module_name", None),
        "-f": origin.python_file and str(Path(origin.python_file).absolute()),
    }
    flag, target = next(((flag, target) for flag, target in targets.items() if target), ("", ""))
    if not target:
        return CodeSource()
    code = (flag, target, "-d", str(Path(origin.working_directory or "").absolute()))
    attribute = origin.attribute or _attribute(Path(target).stem if flag == "-f" else target, catalog.definition)
    arguments = (*code, "-a", attribute) if attribute else code
    repository = ("-r", catalog.definition.name) if catalog.repository != catalog.location else ()
    default_name = ":".join(filter(None, (Path(target).name, origin.attribute)))
    if catalog.location == default_name:
        return CodeSource(arguments, (*(arguments if origin.attribute else code), *repository))
    workspace = _workspace(catalog.location, (".", code[-1], home))
    return CodeSource(arguments, ("-w", workspace, "-l", catalog.location, *repository) if workspace else ())


def _attribute(module: str, repository: dg.RepositoryDefinition) -> str | None:
    """Return the repository's variable, if the module has several repositories."""
    members = getattr(sys.modules.get(module), "__dict__", {})
    found = {name: one.name for name, one in members.items() if isinstance(one, dg.RepositoryDefinition)}
    return next((name for name in found if found[name] == repository.name), None) if len(found) > 1 else None


def _workspace(location: str, folders: tuple[str, ...]) -> str | None:
    for folder in folders:
        path = Path(folder, "workspace.yaml").absolute()
        try:
            if location in path.read_text(errors="replace"):
                return str(path)
        except OSError:
            continue
    return None
