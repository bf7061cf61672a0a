"""Finds and reads config files."""

import glob
from collections.abc import Iterable
from pathlib import Path

from pipeledger.common.text import decode_text
from pipeledger.model.errors import ConfigError

SIZE_LIMIT = 10 * 1024 * 1024


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), path)


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(SIZE_LIMIT + 1)
    except FileNotFoundError:
        raise ConfigError(f"{path}: no such file. Check the path, or run: pipeledger init") from None
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read ({error.strerror}).") from None
    if len(raw) > SIZE_LIMIT:
        raise ConfigError(f"{path}: larger than the limit of 10 MiB. Is this the config file?")
    return raw


def included_files(config: Path, patterns: Iterable[str]) -> list[Path]:
    """Resolve `include` patterns, which are relative to the config file."""
    # Path.glob refuses absolute patterns.
    matches = (glob.glob(pattern, root_dir=config.parent, recursive=True) for pattern in patterns)  # noqa: PTH207
    names = [name for found in matches for name in sorted(found)]
    return [path for path in dict.fromkeys(config.parent / name for name in names) if path != config]
