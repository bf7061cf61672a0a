"""What the name of a setting, a flag, a header or a variable says about its value."""

from enum import IntEnum
from functools import lru_cache

from pipeledger.model.redaction.patterns import has_any, regex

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
    #: secret_santa, password_resets: secret only if the value looks generated.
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
# After the noun, these leave its meaning as it was.
_FORMS = _words("b base content data dev hash hex json new old pem plain prod raw staging str string test value")
# As a name's last word, these make it a fact about the secret.
_ABOUT = _words(
    """addr address age algorithm amount arn at backend balance class cmd column command consent count date days dir
    domain enabled encoding endpoint env error expiration expires expiry field file filename format host id ids index
    interval kwargs label length lifetime limit location manager mechanism method mode name names path pattern policy
    port prefix price prompt provider ref region required scheme scope seconds size sock source status stdin store
    symbol table time timeout ttl type uri url usage user username uuid var version"""
)
# Names that give no other sign. Hadoop puts the storage account after the setting's name.
_SETTINGS = (
    r"fs\.azure\.(?:account\.key|sas(?!\.token\.provider)|account\.oauth2\.[a-z.]{4,8}(?:secret|token|password))\."
    r"|auth[._]user[._]info$|x-honeycomb-team$"
)


@lru_cache(maxsize=4_096)
def secrecy(name: str) -> Secrecy:
    lowered = name.lower()
    if not has_any(lowered, HINTS):
        return Secrecy.NONE
    if regex(_SETTINGS).search(lowered):
        return Secrecy.CERTAIN
    words = [word.lower() for word in regex(r"(?:[A-Z]?[a-z]++|[A-Z]+(?![a-z]))(?:(?<=[sS])3)?").findall(name)]
    while len(words) > 1 and words[-1] in _FORMS:
        words.pop()
    if not words or words[-1] in _ABOUT or words[0] in ("no", "ask", "has", "is", "use", "skip", "max", "num"):
        return Secrecy.NONE
    if found := _of_noun(words[-1], words[-2] if len(words) > 1 else ""):
        is_hash = lowered.endswith("hash") and found is Secrecy.LIKELY
        return Secrecy.NONE if is_hash else found
    inner = max((_of_noun(word, before) for before, word in zip(["", *words], words[:-1], strict=False)), default=0)
    # A variable is often named for what it opens: DB_PASSWORD_REPLICA.
    if inner == Secrecy.CERTAIN and name.isupper():
        return Secrecy.LIKELY
    return Secrecy.SLIGHT if inner >= Secrecy.LIKELY else Secrecy.NONE


def is_secret_name(name: str) -> bool:
    return secrecy(name) >= Secrecy.LIKELY


def _of_noun(word: str, before: str) -> Secrecy:
    if word.endswith(_PASSWORDS) or word == "masterauth":
        return Secrecy.CERTAIN
    for noun in ("key", "token", "secret"):
        if word.endswith(noun) and (glued := word.removesuffix(noun)):
            if glued.endswith(tuple(_QUALIFIERS)):
                return Secrecy.CERTAIN
            if noun != "key":
                word, before = noun, glued
    if word in ("key", "keys", "token") and before in _DATA:
        return Secrecy.NONE
    if word in ("key", "keys"):
        if before in ("routing", "customer", "account", "client", "session", "service", "storage", "id", "app"):
            # These name a warehouse's columns too.
            return Secrecy.LIKELY
        return Secrecy.CERTAIN if before in _QUALIFIERS else Secrecy.SLIGHT if before else Secrecy.NONE
    if word in ("sessionid", "jsessionid"):
        return Secrecy.SLIGHT
    if word not in _NOUNS:
        return Secrecy.NONE
    is_qualified = word in ("token", "secret", "pass", "pw") and before in (*_QUALIFIERS, "db", "user", "smtp", "ftp")
    return Secrecy.CERTAIN if is_qualified else Secrecy.LIKELY
