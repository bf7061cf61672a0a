"""Tells whether two spellings are one type, in the database that a namespace names."""

import re
from functools import cache, lru_cache

from pipeledger.rules.anomalies.type_synonyms import FAMILIES, STANDARD

_FAMILY_OF = {scheme: text for schemes, text in FAMILIES.items() for scheme in schemes.split()}
_UNKNOWN = ("", "unknown", "none", "null", "user-defined")
_CONTAINERS = ("array", "struct", "map")
# A type's words, its parameters and any further words, or a field's name and its colon.
_SCALAR = re.compile(
    r"(?P<name>\w[\w ]*)(?:\((?P<size>max|(?:-?\d+|\*)(?:,-?\d+)?)(?: byte)?\)(?P<more>[\w ]*))?(?P<colon>:)?"
)
_QUALIFIERS = re.compile(r"( unsigned| zerofill| not null){1,3}$")


def is_same_type(one: str, other: str, namespace: str) -> bool:
    """Tell whether these may be one type. One that is not known may be any, and a bare `array` any array."""
    if one == other:
        return True
    scheme = re.split("[:+]", namespace.lower(), maxsplit=1)[0]
    short, long = sorted((_canonical(kind, _FAMILY_OF.get(scheme, "")) for kind in (one, other)), key=len)
    if short in _CONTAINERS and (long.startswith(f"{short}<") or (short == "array" and long.endswith("[]"))):
        return True
    return short == long or short in _UNKNOWN or long in _UNKNOWN


@lru_cache(maxsize=4_096)
def _canonical(kind: str, family: str) -> str:
    text = re.sub(r" ?([<>()\[\],:]) ?", r"\1", " ".join(re.sub('["`]', "", kind.lower()).split()))
    # PostgreSQL's catalog calls an array of int4 _int4.
    text = re.sub(r"^_(\w+)$", r"\1[]", text)
    synonyms = _synonyms(family)

    def scalar(found: re.Match[str]) -> str:
        if found["colon"]:
            return found[0]
        name = " ".join(filter(None, (found["name"], found["more"])))
        first, _, rest = name.partition(" ")
        # Inside a struct, a field's name may come before its type with no colon.
        is_field = found.start() > 0 and rest and text[found.start() - 1] != ":" and name not in _known(family)
        return (
            f"{first}:{_resolved(rest, found['size'], synonyms)}"
            if is_field
            else _resolved(name, found["size"], synonyms)
        )

    return _SCALAR.sub(scalar, text).replace(" ", "").replace("(", "<").replace(")", ">")


def _resolved(name: str, size: str | None, synonyms: dict[str, str]) -> str:
    qualifiers = found[0] if (found := _QUALIFIERS.search(name)) else ""
    name, size = name.removesuffix(qualifiers), size and size.replace("*", "38")
    seen = set()
    while (name, size) not in seen:
        seen.add((name, size))
        if whole := synonyms.get(f"{name}({size or ''})") or synonyms.get(f"{name}(*)"):
            name, _, size = whole.removesuffix(")").partition("(")
        else:
            name = synonyms.get(name, name)
    if name in ("decimal", "number") and size and "," not in size:
        size += ",0"
    return (f"{name}({size})" if size else name) + qualifiers


@cache
def _synonyms(family: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for line in filter(str.strip, (STANDARD + family).splitlines()):
        kind, _, others = line.strip().partition(": ")
        found |= {f"{other}()" if "(" in kind and "(" not in other else other: kind for other in others.split(", ")}
    return found


@cache
def _known(family: str) -> set[str]:
    return {name.partition("(")[0] for pair in _synonyms(family).items() for name in pair}
