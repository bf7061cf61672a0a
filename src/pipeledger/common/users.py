"""Who runs this process."""

import getpass
from contextlib import suppress


def login_name() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "unknown"
