"""Reads a shell command for where dbt may write its artifacts, and for the settings that it is given.

A wrong folder does no harm: what is found there counts only if this task's dbt wrote it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import Template

from pipeledger.dbt.profiles import target_folder

#: Each flag, with the variable that means the same.
_FLAGS = {"--profiles-dir": "DBT_PROFILES_DIR", "--profile": "DBT_PROFILE", "--target": "DBT_TARGET"}
_FLAGS |= {"-t": "DBT_TARGET", "--project-dir": "DBT_PROJECT_DIR", "--target-path": "DBT_TARGET_PATH"}
_WORD = re.compile(r"""(?:'[^']*+'|"[^"]*+"|[^\s;&|()'"])++""")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_READ_LIMIT, _MOST_FOLDERS = 100_000, 20


def words_of(command: str) -> list[str]:
    return [re.sub("['\"]", "", word) for word in _WORD.findall(command[:_READ_LIMIT])]


def target_folders(words: Sequence[str], cwd: Path | None, variables: Mapping[str, str]) -> dict[Path, dict[str, str]]:
    """Return each folder, with the variables that dbt has there. `cwd` is None for a temporary folder."""
    folders: dict[Path, dict[str, str]] = {}
    for here, settings in _states(words, cwd, variables):
        project = Path(here or "", settings.get("DBT_PROJECT_DIR", ""))
        if project.is_absolute() and len(folders) < _MOST_FOLDERS:
            folders[target_folder(project, settings)] = settings | {"DBT_PROJECT_DIR": str(project)}
    return folders


def _states(
    words: Sequence[str], here: Path | None, variables: Mapping[str, str]
) -> Iterator[tuple[Path | None, dict[str, str]]]:
    """Yield the folder and the variables before each change of where dbt would write, and at the end."""
    settings = dict(variables)

    def expanded(text: str) -> str:
        return Template(re.sub("^~(?=/|$)", "$HOME", text)).safe_substitute(settings)

    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, has_value, value = word.partition("=")
        name = _FLAGS.get(flag) or (flag if _ASSIGNMENT.fullmatch(word) else None)
        if word in ("cd", "pushd") or name in ("DBT_PROJECT_DIR", "DBT_TARGET_PATH"):
            yield here, dict(settings)
        if word in ("cd", "pushd"):
            here = Path(here or "", expanded(following))
        elif name:
            settings[name] = expanded(value if has_value else following)
    yield here, settings
