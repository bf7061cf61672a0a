"""Secrets in addresses: the login of a URL or a DSN, a webhook's path, and a key in a query."""

from collections.abc import Iterator

from pipeledger.model.redaction.patterns import Shape, Shapes, Span, is_whole, regex
from pipeledger.model.redaction.values import is_random, is_stand_in

# The run after the user stops at the next URL, so that no character is read twice.
_LOGIN = r"""://([^\s:/\[]{0,256}+):((?:(?!://|["'],)\S)*+)"""
_SPACED_PASSWORD = r"([^\s@]{1,64}+(?: [^\s@]{1,64}+){1,5}+)@[\w.-]{1,256}+(?:[:/]\w|$)"
_START, _HOST, _REST = r"""(?<![^\s"'=(])""", r"[\w.-]{1,256}+", r"""[^\s"'<>)\\]++"""
_DSN_HOST = rf"tcp\(|unix\(|(?!sha\d){_HOST}(?::\d{{2,5}}\b|/\w)"
# Where the whole path is the secret.
_HOOK_HOSTS = ("hooks.slack.com/", "hooks.slack-gov.com/", "hooks.zapier.com/", "hc-ping.com/", "nosnch.in/")
# Where the path's next part is the secret, if it looks generated.
_HOOK_FOLDERS = ("hook/", "hooks/", "/with/key/", "/integration/", "/heartbeat/", "/api/push/", "/receiver/v1/http/")
# Apprise's URLs for these are made of tokens.
_SERVICES = ("slack://", "discord://", "msteams://", "tgram://", "pagerduty://", "opsgenie://", "gchat://", "pover://")


def _after(prefixes: tuple[str, ...], secret: str = _REST) -> str:
    return rf"(?i:{'|'.join(prefixes)})({secret})"


_LOGINS = Shapes(
    Shape(("://",), r"https?://([\w.~%-]{20,512}+)(?:@|:(?:x-oauth-basic|[xX])?@)"),
    Shape(("://",), r"(?:rediss?|nats|https?)://([\w.~%-]{8,512}+):?@", is_random),
    Shape(("jdbc:oracle:",), r"jdbc:oracle:\w{1,8}:[\w$#]{1,128}+/(\S{1,256})@"),
    # Without a scheme, as Go's drivers, proxies and Oracle's clients take a login.
    Shape((":",), rf"{_START}(?!mailto:)[\w.-]{{1,64}}+:(?!//)(\S{{1,128}}?)@(?:{_DSN_HOST})"),
    Shape(("/",), rf"{_START}[\w$#]{{1,64}}+/([^\s/@]{{1,128}}+)@(?://|\(DESC|{_HOST}:\d{{4,5}}[/:])"),
)
_PGPASS = Shapes(
    Shape((":543", ":643", ":*:"), r"""(?<![^\s"'])[\w.*-]++:(?:\d{4}|\*):[\w*-]++:[\w.@-]++:([^\s"']++)"""),
)
_PATHS = Shapes(
    Shape(_HOOK_HOSTS, _after(_HOOK_HOSTS)),
    # HTTP clients report the path apart from the host.
    Shape(
        ("/services/t", "/workflows/t", "/triggers/"),
        rf"/(?:services|workflows|triggers)/([TE][A-Z0-9]{{2,16}}+/[A-Z0-9]{{2,20}}+/{_REST})",
    ),
    Shape(("/api/webhooks/",), rf"(?:discord(?:app)?\.com/api/webhooks/|/api/webhooks/(?=\d{{6}}))({_REST})"),
    Shape(("/webhook",), rf"(?:\.office\.com/webhook|/webhookb2/(?=[0-9a-f]{{8}}))({_REST})"),
    Shape(("/bot",), r"/bot(\d{5,16}+:[^\s/]++)"),
    Shape(_HOOK_FOLDERS, _after(_HOOK_FOLDERS, r"[\w=-]{12,}+(?:/[\w-]{12,}+)?") + r"(?!\.[a-z])", is_random),
    Shape(("code=", "key=", "ticket=", "appid="), r"[?&](?:code|key|ticket|appid)=([\w%+/=.~-]{12,}+)", is_random),
    Shape(_SERVICES, _after(_SERVICES), is_random),
)


def find(text: str, lowered: str) -> Iterator[Span]:
    if "@" in text:
        yield from _passwords(text)
        yield from _LOGINS.find(text, lowered)
    if ":" in text:
        yield from _PGPASS.find(text, lowered)
    if "/" in text or "?" in text:
        yield from _PATHS.find(text, lowered)


def _passwords(text: str) -> Iterator[Span]:
    for login in regex(_LOGIN).finditer(text):
        start, (password, _, host) = login.start(2), login[2].rpartition("@")
        has_port = regex(r"\d{1,5}(?:[/?#]|\W*+$)").match(password or login[2]) and not password.isdigit()
        if password:
            scheme = text[max(0, login.start() - 8) : login.start()]
            if not is_stand_in(password) and (not has_port or _is_no_path(scheme, login[1], password, host)):
                yield start, start + len(password)
        elif not has_port and (spaced := regex(_SPACED_PASSWORD).match(text, start)):
            yield spaced.span(1)


def _is_no_path(scheme: str, user: str, password: str, host: str) -> bool:
    """Tell `user:123/abc@host`, whose password starts like a port, from `host:123/path@version`."""
    if "." in user or user == "localhost" or password.endswith("/") or "=" in password or host.startswith("sha256"):
        return False
    if scheme.endswith(("http", "https", "hdfs", "ftp", "oracle")):
        return password.count("/") <= 1 and is_random(password)
    return is_whole(r"[\w.-]++[:/].*", host) or is_random(password)
