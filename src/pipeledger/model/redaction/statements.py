"""Passwords that SQL and client libraries take by position, with no name beside them."""

from pipeledger.model.redaction.patterns import Shape, Shapes
from pipeledger.model.redaction.prose import is_ordinary
from pipeledger.model.redaction.values import is_given, is_more_than_a_word, is_password_like, is_random

_TEXT = r"(?:[^'\\]|''|\\[^']){0,1024}+"
_STRING = rf"""(?:[Nb]?'({_TEXT})|"([^"]{{0,1024}}+))"""
_VALUE = rf"(?:{_STRING}|(?!\\)([^\s;]++))"
_SPACES, _SPACE = r"\s{0,40}+", r"\s{1,40}+"
_ARGUMENT = rf"""{_SPACES}(?:N?'{_TEXT}'|"[^"]{{0,1024}}+"|[\w.]{{1,128}}+){_SPACES},"""
_NAME = rf"\S{{1,256}}+{_SPACE}"
_IDENTIFIED = (
    rf"(?i:\bidentified{_SPACE}(?:(?:with|via){_SPACE}{_NAME})?(?:by|as|using){_SPACE}"
    r"(?:(?:password|values)[\s(]{1,40}+)?)"
)
_AFTER_USER = rf"(?i:\b(?:user|role|to){_SPACE}(?:if not exists )?{_NAME})"
_LOGIN_CALLS = r"(?:basic|digest|ntlm|proxy)_?auth(?:entication)?|\blogin|credentials|plaintextauthprovider"


def _argument(hints: str, start: str, position: int) -> Shape:
    return Shape(tuple(hints.split()), rf"(?i:{start})(?:{_ARGUMENT}){{{position - 1}}}{_SPACES}{_STRING}", is_given)


STATEMENTS = Shapes(
    # In lower case and with no user before it, this is as likely to be prose.
    Shape(
        ("identified",),
        rf"(?:{_AFTER_USER}|(?=IDENTIFIED)){_IDENTIFIED}{_VALUE}",
        lambda value: is_given(value) and not is_ordinary(value),
    ),
    Shape(("identified",), rf"(?:{_AFTER_USER}|(?=IDENTIFIED)){_IDENTIFIED}{_STRING}", is_given),
    Shape(("identified",), rf"{_IDENTIFIED}{_VALUE}", is_password_like),
    Shape(("identified",), rf"{_IDENTIFIED}{_NAME}(?i:replace){_SPACE}{_VALUE}", is_given),
    Shape(("password for",), rf"(?i:\bset password for )[^\s=]{{1,256}}+\s?=\s?{_STRING}", is_given),
    Shape((" using ",), rf"(?i:\b(?:connect|attach) to {_NAME}user {_NAME}using ){_VALUE}", is_given),
    Shape(("logon ",), r"(?i:\blogon )[\w./-]{1,256}+, ?([^\s;]++)", is_more_than_a_word),
    Shape(
        ("conn ", "connect ", "connect("),
        r"""(?i:\bconn(?:ect)?[ (]["']?)[\w$#]{1,128}+/([^\s/@]{1,128}+)(?:@|(?i: as sys))""",
        is_given,
    ),
    Shape(("openrowset",), rf"'\s?;\s?'[^']{{1,128}}+'\s?;\s?{_STRING}", is_given),
    _argument("sp_addlogin sp_password", "sp_addlogin|sp_password", 2),
    _argument("sp_addlinkedsrvlogin", "sp_addlinkedsrvlogin", 5),
    _argument("crypt(", r"\b(?:pgp_sym_|aes_)?(?:en|de)crypt\(", 2),
    # ClickHouse's table functions and engines.
    _argument("sql( mongodb( remote( remotesecure(", r"(?:mysql|postgresql|mongodb|remote(?:secure)?)\(", 5),
    _argument("s3( gcs(", r"\b(?:s3|gcs)\(", 3)._replace(is_secret=is_random),
    _argument("auth( login( credentials( provider( authentication(", rf"(?:{_LOGIN_CALLS})\(", 2),
    _argument("getconnection( secretcredential(", r"(?:getconnection|clientsecretcredential)\(", 3),
    _argument("oracle.connect( keycredential(", r"(?:oracle\.connect|namedkeycredential)\(", 2),
    _argument("mssql.connect( mysqldb.connect( ftp( ftp_tls(", r"(?:(?:mssql|mysqldb)\.connect|\bftp(?:_tls)?)\(", 3),
    _argument("fernet(", r"fernet\(", 1),
)
