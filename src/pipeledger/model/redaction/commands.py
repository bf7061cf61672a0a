"""Passwords in a command line, or in a printed list of arguments, that only the program's own syntax gives away.

Long options with telling names, such as --password, are pairs.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pipeledger.model.redaction.patterns import Shape, Shapes, Span, has_any, regex
from pipeledger.model.redaction.prose import is_ordinary
from pipeledger.model.redaction.values import (
    QUOTE,
    is_given,
    is_more_than_a_word,
    is_password_like,
    is_random,
    value_at,
)

#: What stands between two arguments.
_GAP = rf"(?:{QUOTE},\s{{0,40}}+|,?[ \t]{{1,40}}+(?:\\\n\s{{0,40}}+)?)"
# A command ends with its line, or at an operator outside quotes.
_ARGUMENTS = r"""(?:,\s++|\\.|'[^']*+'|"[^"]*+"|[^\n|;&]|[|;&](?![\s|&]))*+"""
_NEXT, _WORD = rf"{_GAP}{QUOTE}?", r"""[^\s"',|;-][^\s"',|;]{0,255}+"""
_ORACLE_LOGIN = r"(?=[\w$#]{1,128}+/(?:[^\s/]{1,128}+(?:\s|$)|[^\s/@]{0,128}+@))|(?i:userid=)"
_QUOTED_PASSWORD = rf"""[\w$#@.-]{{1,128}}+[:/,%]({QUOTE})[^"']{{1,256}}?\1(?:@\w++)?"""
_READS_STDIN = r"kinit|sudo -S|[^|\n]{0,256}?(?:password-stdin|passphrase-fd 0)"
_LONGEST_ARGUMENT = 4_096


class _Tool(NamedTuple):
    #: A name that ends with * stands for a family of programs.
    programs: str
    #: What comes just before the value.
    option: str
    #: The value is a user and a password, with the first of these between them, and any second after them.
    divider: str = ""
    #: The name is another program's subcommand, so it is never the end of a path.
    is_subcommand: bool = False


def _takes(flags: str) -> str:
    return rf"(?:{flags})(?:{_GAP}|=)?"


_TOOLS = (
    # A space after -p makes these ask for the password.
    _Tool("mysql* mariadb* mycli singlestore", "-p"),
    _Tool("7z 7za rar unrar", "-h?p"),
    _Tool("sqlcmd bcp osql isql tsql mssql-cli freebcp bsqldb unzip zip mosquitto_pub mosquitto_sub", _takes("-P")),
    _Tool("mongo* beeline cqlsh cypher-shell hdbsql exaplus mydumper myloader ncftp*", _takes("-p(?!assw|ort|rof)")),
    # The command that sshpass runs has a -p of its own.
    _Tool("sshpass", rf"(?:(?<=sshpass.)|(?<=sshpass.,..)|(?<=sshpass,.)|(?<=sshpass.-v.)){_takes('-p')}"),
    _Tool("login users", rf"-p{_GAP}", is_subcommand=True),
    _Tool("tabcmd pmcmd influx", rf"-p(?:{_GAP}|=)"),
    _Tool("influx", rf"-t(?:{_GAP}|=)"),
    _Tool("pmrep", _takes("-x")),
    _Tool("infacmd infacmd.sh infacmd.bat", rf"-pd{_GAP}"),
    _Tool("ossutil ossutil64", rf"-[kt]{_GAP}"),
    _Tool("dtexec", rf"[/-](?i:de(?:crypt)?){_GAP}"),
    _Tool("redis-cli valkey-cli keydb-cli redis-benchmark", _takes("-a")),
    _Tool("vsql ldap*", _takes("-w")),
    _Tool("nzsql nzload plink pscp psftp", _takes("-pw")),
    _Tool("openssl", rf"-[kK]{_GAP}|pass:"),
    # The commands that store a secret: Hadoop's, Azure's and Databricks'.
    _Tool("credential keyvault secret secrets", rf"(?:--?value|--string-value)(?:{_GAP}|=)", is_subcommand=True),
    _Tool("sqlpackage", r"/(?i:[st]p):"),
    _Tool("curl", _takes("-[sSfkLviI]{0,6}[uUE]|--user(?!-)|--proxy-user|--cert(?!-)"), ":"),
    _Tool("curl", _takes("-b"), "="),
    _Tool("http https xh", _takes("-a"), ":"),
    _Tool("etcdctl", _takes("--user"), ":"),
    _Tool("mysqlsh mysqlrouter", r"(?:--uri=|--bootstrap=)?(?=[\w.-]{1,128}+:(?!//)\S{1,256}@)", ":@"),
    _Tool("lftp", _takes("-u"), ","),
    _Tool("smbclient rpcclient", _takes("-U|--user"), "%"),
    _Tool("sqlplus sqlldr expdp impdp rman dgmgrl", _ORACLE_LOGIN, "/@"),
)
_HINTS = {tool: tuple(tool.programs.replace("*", "").split()) for tool in _TOOLS}


def _by_position(program: str, position: int, is_secret: Callable[[str], bool] = is_more_than_a_word) -> Shape:
    start = rf"(?<![\w-])(?i:{_NEXT.join(program.split())})(?:{_NEXT}--?[\w=-]{{1,30}}+){{0,6}}+"
    return Shape((program.split()[0],), rf"{start}(?:{_NEXT}{_WORD}){{{position - 1}}}{_NEXT}({_WORD})", is_secret)


_POSITIONS = Shapes(
    _by_position("mc alias set", 4, is_given)._replace(hints=("alias",)),
    _by_position("htpasswd", 3),
    _by_position("isql", 3),
    _by_position("add_user", 2),
    _by_position("change_password", 2),
    _by_position("net use", 3, lambda word: is_more_than_a_word(word) and word[0] != "/")._replace(hints=("net use",)),
    _by_position("vault login", 1, is_random),
    _by_position("convertto-securestring", 1),
    # SQLcl, and Oracle's old exp and imp. Their names are words too, so the login must come first.
    Shape(("@",), rf"\b(?:sql|exp|imp)(?:{_NEXT}-\w{{1,12}}+){{0,4}}{_NEXT}\w{{1,128}}+/([^\s/@]{{1,128}}+)@"),
    # Any other program's -p or -P, straight after its user.
    Shape(
        ("-p",),
        rf"""(?<=[\s"'])(?:-[uU]|--user(?:name)?){_NEXT}{_WORD}{_NEXT}-[pP]{_NEXT}({_WORD})""",
        is_password_like,
    ),
    Shape(("password_cmd",), r"""password_cmd[ =]["']?echo(?: -n)? ([^"'\n]{1,256}+)""", is_given),
    Shape(("auth ",), rf"\bAUTH {_WORD} ({_WORD})", is_random),
    Shape(
        ("kinit", "-stdin", "sudo -s", "-fd 0"),
        rf"""\b(?:echo|printf)(?: -n)? ["']?([^|\n]{{1,256}}?)["']? ?\| ?(?:{_READS_STDIN})""",
        is_given,
    ),
)


def find(text: str, lowered: str) -> Iterator[Span]:
    yield from _POSITIONS.find(text, lowered)
    if not has_any(text, "-/@"):
        return
    for tool, hints in _HINTS.items():
        if has_any(lowered, hints):
            names = tool.programs.replace(" ", "|").replace("*", "[a-z-]{0,12}+")
            start = r"(?<![\w./\\=-])" if tool.is_subcommand else r"(?<![\w.-])"
            program = rf"{start}(?i:(?:{names})(?:\.exe)?){QUOTE}?\)?(?=,?\s)"
            for command in regex(f"{program}({_ARGUMENTS})").finditer(text):
                yield from _passwords(tool, text, *command.span(1))


def _passwords(tool: _Tool, text: str, position: int, end: int) -> Iterator[Span]:
    while option := regex(rf"""(?<=[\s"'])(?:{tool.option})""").search(text, position, end):
        start, stop = _argument(option)
        position = max(stop, option.end() + 1)
        if tool.divider:
            start = text.find(tool.divider[0], start, stop) + 1 or stop
        if tool.divider.endswith("@") and (at := text.rfind("@", start, stop)) > 0:
            stop = at
        value = text[start:stop]
        is_next_word = option.end() == start and option[0][-1:].isspace()
        is_prose = value.islower() and is_ordinary(value, text[stop : stop + 40])
        if is_given(value) and not (is_next_word and (value.startswith("-") or is_prose)):
            yield start, stop


def _argument(option: re.Match[str]) -> Span:
    text, start = option.string, option.end()
    quote = text[option.start() - 1]
    # In a list, an option and its value can be one item, with spaces in it.
    is_in_item = quote in "\"'" and quote not in option[0] and not option[0][-1:].isspace()
    if is_in_item and (item := regex(rf"(?:[^{quote}\\\n]|\\.){{0,256}}+(?={quote}[,\])])").match(text, start)):
        return item.span()
    value = value_at(text, start, _LONGEST_ARGUMENT)
    if value is None:
        return start, start
    login = not value.is_quoted and regex(_QUOTED_PASSWORD).match(text, start)
    return value.start, max(value.end, login.end() if login else 0)
