"""Dataset names, following OpenLineage's naming."""

import re

from pipeledger.model.ids import DEFAULT, DatasetId

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)
_SCHEME_ALIASES = {"postgresql": "postgres", "s3a": "s3", "s3n": "s3", "gcs": "gs"}
_DEFAULT_PORTS = {"postgres": 5432, "mysql": 3306, "mssql": 1433, "oracle": 1521, "redshift": 5439}
_DATABASES = {*_DEFAULT_PORTS, "snowflake", "trino", "hive", "clickhouse", "teradata", "db2"}
#: Databases whose URIs the first release read as paths, so that a store may hold `cat/s/t` for `cat.s.t`.
#: Their hosts stay as they are reported, since ids were made with them.
ONCE_PATHS = frozenset(
    {"awsathena", "cassandra", "databricks", "mariadb", "mongodb", "presto", "vertica"}
    | {"crate", "fabric-warehouse", "milvus", "oceanbase", "sqlserver", "unitycatalog"}
)
# Their paths start at a root. An object store's keys do not.
_FILE_SYSTEMS = {"file", "hdfs", "viewfs", "dbfs", "ftp", "sftp"}
_OBJECT_STORES = {"s3", "gs", "abfs", "abfss", "wasb", "wasbs"}
# In these, what comes before the @ is a container and not a login.
_CONTAINER_SCHEMES = {"abfs", "abfss", "wasb", "wasbs"}


def parse_dataset(text: str) -> DatasetId:
    """Split a URI into namespace and name, dropping any login. A bare name has the default namespace."""
    text = text.strip()
    parts = _split(text)
    if parts is None:
        return DatasetId(DEFAULT, text)
    scheme, authority, path = parts
    if scheme == "sqlite":
        # The file is the namespace, and the last part the table.
        file, _, table = path.rpartition("/")
        return DatasetId(f"sqlite:///{file.lstrip('/')}", table)
    if scheme == "bigquery":
        return DatasetId("bigquery", _dotted(f"{authority}/{path}"))
    if scheme == "mariadb":  # Airflow rewrites it so, if its MySQL provider is installed
        scheme = "mysql"
    if scheme == "mssql" and path.strip("/").count("/") == 3:  # OpenLineage's name has no instance
        path = path.strip("/").partition("/")[2]
    if scheme in _DATABASES or scheme in ONCE_PATHS:
        path = _dotted(path)
    elif scheme in _FILE_SYSTEMS:
        path = f"/{path}"
    else:
        path = path.strip("/")
    return _normalised(scheme, authority, path or "/")


def dataset_named(namespace: str, name: str) -> DatasetId:
    """Normalise a namespace and a name as `parse_dataset` would normalise their URI."""
    namespace, name = namespace.strip(), name.strip()
    parts = _split(namespace)
    if parts is None:
        is_file = namespace in ("file", "file:")
        return _normalised("file", "", name) if is_file else DatasetId(namespace or DEFAULT, name)
    scheme, authority, path = parts
    if scheme == "sqlite":
        return DatasetId(f"sqlite:///{path.strip('/')}", name)
    dataset = _normalised(scheme, authority, name)
    # A catalog's namespace can be a folder, and then the name is a table's and no path.
    return DatasetId(f"{dataset.namespace}/{path.rstrip('/')}", name) if path.strip("/") else dataset


def dataset_label(dataset: DatasetId) -> str:
    """Write a dataset in full, in a form that commands accept."""
    if dataset.namespace == DEFAULT:
        return dataset.name
    if "://" in dataset.namespace:
        return f"{dataset.namespace}/{dataset.name.lstrip('/')}"
    return f"{dataset.namespace}://{dataset.name}"


def current_name(dataset: DatasetId) -> DatasetId:
    """Return the name that is now given to a URI which the first release stored as `dataset`."""
    scheme, _, authority = dataset.namespace.partition("://")
    if scheme not in ONCE_PATHS or "/" in authority:
        return dataset
    return _normalised("mysql" if scheme == "mariadb" else scheme, authority, _dotted(dataset.name) or "/")


def _split(uri: str) -> tuple[str, str, str] | None:
    found = _URI.fullmatch(uri)
    if found is None:
        return None
    scheme = found[1].lower().partition("+")[0]
    scheme = _SCHEME_ALIASES.get(scheme, scheme)
    authority, _, path = _without_login(scheme, found[2]).partition("?")[0].partition("/")
    return scheme, authority, path


def _normalised(scheme: str, authority: str, name: str) -> DatasetId:
    if scheme in _DATABASES:
        authority = authority.lower()
    if scheme in _DEFAULT_PORTS and not re.search(r":\d+$", authority):
        authority = f"{authority}:{_DEFAULT_PORTS[scheme]}"
    if scheme == "snowflake":
        name = name.upper()
    elif scheme in _OBJECT_STORES:
        name = name.strip("/") or "/"
    elif scheme in _FILE_SYSTEMS:
        name = name.rstrip("/") or "/"
    return DatasetId("file" if scheme == "file" and not authority else f"{scheme}://{authority}", name)


def _without_login(scheme: str, rest: str) -> str:
    authority = rest.partition("/")[0]
    if "@" in authority:
        login, _, host = authority.rpartition("@")
        is_container = scheme in _CONTAINER_SCHEMES and ":" not in login
        return rest if is_container else host + rest[len(authority) :]
    # A password with a slash in it ends the authority early, at something that is no port.
    if ":" in authority and not re.search(r"(:\d+|\])$", authority):
        return rest.rpartition("@")[2]
    # One that starts with digits looks like a port, until a host and a database follow it.
    is_database = scheme in _DATABASES or scheme in ONCE_PATHS
    if is_database and (found := re.match(r"[^/:.]++:\d++/[^/@]++@(?=[^/@]++/)", rest)):
        return rest[found.end() :]
    return rest


def _dotted(path: str) -> str:
    return ".".join(filter(None, path.split("/")))
