"""Which versions of Dagster are supported."""

import logging
import re

import dagster as dg

_OLDEST = (1, 11)


def is_supported() -> bool:
    # A build from source calls itself "1!0+dev".
    release = re.match(r"(\d+)\.(\d+)", dg.__version__)
    return release is None or (int(release[1]), int(release[2])) >= _OLDEST


def warn_unsupported() -> None:
    logging.getLogger("pipeledger").warning(
        "pipeledger: Dagster %s is not supported, so nothing is recorded or sent. Upgrade to %d.%d or later.",
        dg.__version__,
        *_OLDEST,
    )
