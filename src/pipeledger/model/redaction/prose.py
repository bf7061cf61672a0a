"""What follows a word like "password" in a message or a schema, where a password might have stood."""

from pipeledger.model.redaction.patterns import is_whole, regex

_COMPLAINTS = frozenset(
    """blank cannot denied empty expected expired failed forbidden illegal incorrect invalid malformed mismatch missing
    must not required should too unauthorized unavailable unexpected unknown unset wrong""".split()  # noqa: SIM905
)
_ORDINARY = _COMPLAINTS | frozenset(
    """a aborted accepted access account add added after all already an and any are argument as ask at attribute
    authentication authorization bad basic be because before but by can canceled cancelled changed check column
    completed configure configured connecting connection contact could created custom data default define deleted
    deprecated did disabled do does due duplicate during enabled encrypted ensure environment error exceeded export
    fail failure fetching field file finished flag for found from got has have http if ignored in input instead
    internal is it its kerberos key ldap length loaded loading locked login make may name needed needs no nosasl
    oauth of on one only option optional or parameter passed password pending permission plain please provide
    provided queued refreshed refreshing refused rejected removed request requires retrying returned revoked rotated
    run running secret see server set skipped skipping specified specify started starting succeeded such supplied
    supply syntax table that the this timed timeout to token traceback try type unable unrecognized unsupported
    updated use used user using value variable waiting warn warning was were when which while will with without
    you""".split()  # noqa: SIM905
)
# People choose these as passwords too.
_GUESSABLE = ("password", "secret")
_TYPE = (
    r"(?:(?i:array|bigint|binary|bool(?:ean)?|bytea|bytes|character|date(?:time)?|decimal|dict|double|integer|jsonb?"
    r"|list|long|map|number|numeric|object|optional|smallint|str|string|struct|text|timestamp|utf8|uuid"
    r"|varbinary|variant|n?(?:var)?char2?|(?:u?int|float)(?:2|4|8|16|32|64)?)|[A-Z][A-Za-z]++(?<=Type))"
    r"(?:\([\d, ]{0,8}+\)?|\[[\w ]++\]?|<[A-Za-z_]{2}[\w:,<>()]*+)?[.,;:>]*+(?:$|(?<=,)\w++:| (?i:not )?(?i:null))"
)
_EXCEPTION = (
    r"(?:[a-z_]\w*+\.)*+[A-Z][A-Za-z0-9]*(?:Error|Exception|Denied|Found)(?:[.,;:]?(?:\s|$)|\()"
    r"|(?:[a-z_]\w*+\.)++[A-Z][A-Za-z]++:(?:\s|$)|(?:HTTP|ORA-)\d{3,5}[.,;:]?$"
)
# After "Password", these make a title.
_TOPICS = r"(?i:attempt|audit|change|event|expir|failure|histor|log|polic|report|request|reset|rotation|usage)"


def is_type(value: str) -> bool:
    return regex(_TYPE).match(value) is not None


def is_ordinary(value: str, after: str = "") -> bool:
    """Tell whether this starts as the rest of a message does: "permission denied", "expired", "KeyError"."""
    if is_type(value) or regex(_EXCEPTION).match(value):
        return True
    found = regex(r"([A-Za-z]++)((?<=n)'t)?(?:(?<=auth)2)?[.,;:?>]?(?:\s|$|(?<=,)\w++:)").match(value)
    if found is None:
        return False
    word, following = found[1], regex(r" ([a-z]++)(?![\w=:-])").match(value[found.end(1) :] + after)
    goes_on = following is not None and following[1] in _ORDINARY
    if word.lower() in _GUESSABLE:
        return goes_on or after.startswith((' "', " '"))
    is_verb = word.endswith("ed") or (word.islower() and word.endswith("ing"))
    return word.lower() in _ORDINARY or bool(found[2]) or (is_verb and goes_on)


def is_complaint(value: str) -> bool:
    """Tell whether this is what a validator says of a field: "required", "This field may not be blank."."""
    words = value.rstrip(".").lower().split()
    if len(words) == 1:
        return value in _COMPLAINTS
    return not _COMPLAINTS.isdisjoint(words) and 2 * sum(word in _ORDINARY for word in words) >= len(words)


def is_topic(value: str) -> bool:
    return is_whole(rf"{_TOPICS}[a-z]{{0,5}}+[_-]?\d{{0,4}}+", value)
