"""What the name of a setting, a flag, a header or a variable says about its value."""

from enum import IntEnum
from functools import lru_cache

from pipeledger.model.redaction.patterns import has_any, is_whole, regex

#: Every name that says anything holds one of these.
HINTS = (
    "pass",
    "pw",
    "secret",
    "token",
    "key",
    "cred",
    "auth",
    "cookie",
    "sig",
    "sas",
    "jwt",
    "session",
    "_pat",
    "honeycomb",
)


class Secrecy(IntEnum):
    #: token_type, password_file, sort_key
    NONE = 0
    #: secret_santa, password_resets, stripe_key: secret only if the value looks like one.
    SLIGHT = 1
    #: token, signature, pass: also words of data and of parsers.
    LIKELY = 2
    #: password, client_secret, api_key
    CERTAIN = 3


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PASSWORDS = ("password", "passwd", "passphrase", "passcode", "pwd", "storepass", "keypass", "sshpass", "requirepass")
_NOUNS = _words("token secret credential credentials creds cookie signature sig auth authorization pass pw jwt sas pat")
# Before "key" or "token", these make it a credential.
_QUALIFIERS = _words(
    """access account admin api app application auth bearer bot client consumer crypto customer decryption deploy
    developer encryption fernet functions hmac id integration jwt license master oauth personal pragma private
    refresh routing sas secret security service session shared signing ssh ssl storage subscription symmetric tls
    vault write"""
)
# Before "key" or "token", these make it data.
_DATA = _words(
    """asset base business cache cluster composite continuation dedup dist foreign group hash idempotency join lookup
    map merge message natural next object page pagination partition primary public quote range record resume row run s3
    shard sort step surrogate sync unexpected unique"""
)
# Before "key", these name a credential, and also a warehouse's column.
_COLUMNS = _words("account app client id integration license routing service session storage subscription")
# Before "key", these name what a warehouse has a table of.
_ENTITIES = _words(
    """address campaign category contact contract customer date dim dimension employee entity event fact invoice item
    line location member order patient payment person product region sale sales store supplier transaction user
    vendor visit"""
)
# Before "key", these name a service whose keys are hexadecimal.
_SERVICES = _words("airbrake algolia azure datadog dd mailgun newrelic openai pagerduty rollbar sentry twilio weather")
# Before "pass" or "pw", with or without a gap, these make it a password.
_OPENED = _words("bind db ftp ldap mail mysql ora oracle pg proxy redis root sftp smtp sql user")
# Words that only end like DBPASS.
_NO_PASSWORDS = r"\w*(?:ask|band|boarding|by|com|day|first|get|high|last|low|multi|no|one|over|sur|tres|under)pass"
# After the noun, these leave its meaning as it was.
_FORMS = _words("b base content data dev hash hex json new old pem plain prod raw staging str string test value")
# As a name's last word, these make it a fact about the secret.
_ABOUT = _words(
    """addr address age algorithm amount arn at backend balance bucket cache class cmd column command consent count
    dataset date days dir domain enabled encoding endpoint env error expiration expires expiry field file filename
    folder format host id index interval kwargs label length lifetime limit location manager mechanism method mode
    mount name namespace path pattern policy port prefix price project prompt provider queue ref region required schema
    scheme scope seconds size sock source status stdin store symbol table time timeout topic ttl type uri url usage
    user username uuid var version volume"""
)
# Names that give no other sign. Hadoop puts the storage account after the setting's name.
_SETTINGS = (
    r"fs\.azure\.(?:account\.key|sas(?!\.token\.provider)|account\.oauth2\.[a-z.]{4,8}(?:secret|token|password))\."
    r"|auth[._]user[._]info$|x-honeycomb-team$|x-metabase-session$"
    r"|sse[_-]?customer[_-]?key$|auth2?[._-]bearer$|(?<![a-z])dbt_env_secret_\w"
)


@lru_cache(maxsize=4_096)
def secrecy(name: str) -> Secrecy:
    lowered = name.lower()
    if not has_any(lowered, HINTS):
        return Secrecy.NONE
    if regex(_SETTINGS).search(lowered):
        return Secrecy.CERTAIN
    words = _split(name)
    while len(words) > 1 and words[-1] in _FORMS:
        words.pop()
    if not words or words[0] in ("no", "ask", "has", "is", "use", "skip", "max", "num") or lowered.endswith(".pgpass"):
        return Secrecy.NONE
    if words[-1] in _ABOUT or words[-1].removesuffix("s") in _ABOUT:
        # PASSWORD_DB_USER is the user's password.
        is_of_user = words[-1] in ("user", "username") and words[0].endswith((*_PASSWORDS, "pass", "pw"))
        return Secrecy.LIKELY if is_of_user else Secrecy.NONE
    if found := _of_noun(words[-1], words[-2] if len(words) > 1 else ""):
        is_hash = lowered.endswith("hash") and found is Secrecy.LIKELY
        return Secrecy.NONE if is_hash else found
    inner = max((_of_noun(word, before) for before, word in zip(["", *words], words[:-1], strict=False)), default=0)
    # A variable is often named for what it opens: DB_PASSWORD_REPLICA, TOKEN_GITHUB.
    if name.isupper() and (inner == Secrecy.CERTAIN or (inner and not {"secret", "token", "pass"}.isdisjoint(words))):
        return Secrecy.LIKELY
    return Secrecy.SLIGHT if inner >= Secrecy.LIKELY else Secrecy.NONE


def is_secret_name(name: str) -> bool:
    return secrecy(name) >= Secrecy.LIKELY


@lru_cache(maxsize=1_024)
def is_column_key(name: str) -> bool:
    """Tell whether a warehouse may have a column of this name, such as order_key or subscription_key."""
    words = _split(name)
    return len(words) > 1 and words[-1] in ("key", "keys") and secrecy(name) < Secrecy.CERTAIN


def is_surrogate_key(name: str) -> bool:
    """Tell whether a digest under this name is a row's key, as under order_key, rather than a service's."""
    words = _split(name)
    if not is_column_key(name) or secrecy(name) > Secrecy.SLIGHT or "-" in name or name.count(".") > 2:
        return False
    return words[-2] in _ENTITIES or (not name.isupper() and _SERVICES.isdisjoint(words))


def _split(name: str) -> list[str]:
    return [word.lower() for word in regex(r"(?:[A-Z]?[a-z]++|[A-Z]+(?![a-z]))(?:(?<=[sS])3)?").findall(name)]


def _of_noun(word: str, before: str) -> Secrecy:
    if word.endswith(_PASSWORDS) or word == "masterauth":
        return Secrecy.CERTAIN
    for noun in ("pass", "pw"):
        if word.endswith(noun) and word != noun and not is_whole(_NO_PASSWORDS, word):
            word, before = noun, word.removesuffix(noun)
    for noun in ("key", "token", "secret"):
        if word.endswith(noun) and (glued := word.removesuffix(noun)):
            is_column = noun == "key" and glued in (*_COLUMNS, "customer")
            if glued.endswith(tuple(_QUALIFIERS)) and not is_column:
                return Secrecy.CERTAIN
            if noun != "key" or is_column:
                word, before = noun, glued
    if word in ("key", "keys", "token") and before in _DATA:
        return Secrecy.NONE
    if word in ("key", "keys"):
        if before in _COLUMNS:
            return Secrecy.LIKELY
        if before in _ENTITIES:
            return Secrecy.SLIGHT
        return Secrecy.CERTAIN if before in _QUALIFIERS else Secrecy.SLIGHT if before else Secrecy.NONE
    if word in ("sessionid", "jsessionid"):
        return Secrecy.SLIGHT
    if word not in _NOUNS:
        return Secrecy.NONE
    is_qualified = word in ("token", "secret", "pass", "pw") and before in (*_QUALIFIERS, *_OPENED)
    return Secrecy.CERTAIN if is_qualified else Secrecy.LIKELY
