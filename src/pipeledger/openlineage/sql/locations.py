"""Names the files that SQL loads and exports. No part of a login or a signature gets into a name."""

import re

from pipeledger.model.datasets import dataset_named, parse_dataset
from pipeledger.model.ids import DatasetId

_STORES = "s3[an]?|gc?s|azure|abfss?|wasbs?|adl|oss|cos|r2|hdfs|viewfs|dbfs|file|https?|s?ftp"
_URL = re.compile(rf"({_STORES}):(//|(?=/))(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"(?:[\w.-]*|\[[\da-fA-F:]+\])(?::\d{1,5})?")
_CONTAINER = re.compile(r"[a-z\d$-]+@[\w.-]+(?:/|$)")
_PATH = re.compile(r"(?:[A-Za-z]:)?[^:@\n]+")
# What follows one of these is a signature or an option.
_OPTIONS = re.compile(r"[?#;&]|%3[fF]")
_MAX_LENGTH = 2_000


def location_named(text: str, *, is_local: bool = True) -> DatasetId | None:
    """Return the dataset at a URL or a path, or None if it is neither, or cannot be told from its credentials."""
    address, *options = _OPTIONS.split(text.strip(), maxsplit=1)
    if len(address) > _MAX_LENGTH:
        return None
    url = _URL.fullmatch(address)
    if url is None:
        is_connection_string = bool(options) or ("=" in address and "/" not in address.partition("=")[0])
        if is_connection_string or not _PATH.fullmatch(address):
            return None
        return dataset_named("file", address) if is_local else parse_dataset(address)
    scheme, rest = url[1].lower(), url[3]
    if not (scheme.startswith(("abfs", "wasb")) and _CONTAINER.match(rest)):
        authority = rest.partition("/")[0]
        if "@" in authority or (":" in authority and "@" in rest):
            rest = rest.rpartition("@")[2]
        elif ":" in authority and "@" in "".join(options):
            return None  # the cut may have fallen inside a password
        if not _HOST.fullmatch(rest.partition("/")[0]):
            return None
    if scheme == "azure":  # Snowflake's spelling
        host, _, path = rest.partition("/")
        container, _, path = path.partition("/")
        scheme, rest = "wasbs", f"{container}@{host}/{path}" if container else host
    return parse_dataset(f"{scheme}://{rest}")
