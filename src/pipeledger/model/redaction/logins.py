"""Secrets in addresses: the login of a URL or a DSN, a webhook's path, and a key in a query."""

from collections.abc import Iterator

from pipeledger.model.redaction.patterns import Shape, Shapes, Span, has_any, is_whole, regex
from pipeledger.model.redaction.values import is_password_like, is_random, is_stand_in

# The run after the user stops at the next URL, so that no character is read twice.
_LOGIN = r"""://([^\s:/\[]{0,256}+):((?:(?!://|["'],)\S)*+)"""
_SPACED_PASSWORD = r"([^\s@]{1,64}+(?: [^\s@]{1,64}+){1,5}+)@[\w.-]{1,256}+(?:[:/]\w|$)"
_START, _HOST, _REST = r"""(?<![^\s"'=(])""", r"[\w.-]{1,256}+", r"""[^\s"'<>)\\]++"""
_DSN_HOST = rf"tcp\(|unix\(|(?!sha\d){_HOST}(?::\d{{2,5}}\b|/\w)"
# Without a scheme or a port, a login reads like image@digest, repo@branch, an e-mail address or a Kerberos principal.
_SHORT_LOGIN = rf"""(?:{_START}|(?<=OCI:))([\w$#]{{1,64}}+)([/:])([^\s/]{{1,128}})@({_HOST})(/\w{{1,64}}+)?"""
_VERSION = r"sha\d++|v?\d\w*+(?:\.\w++){0,2}|latest|main|master|HEAD"
_REALM = r"[A-Z0-9-]++(?:\.(?!WORLD)[A-Z]++)++\.?"
_BEFORE_E_MAIL = r"(?i:mailto|serviceAccount|group|owner|e?mail|contact|author|from|to|cc)"
_ORACLE = r"(?i:ora-\d|oracle|\bdsn\b|\btns|\boci:|orcl|pdb\d*+\b|@xe\b)"
# Where the whole path is the secret.
_HOOK_HOSTS = ("hooks.slack.com/", "hooks.slack-gov.com/", "hooks.zapier.com/", "hc-ping.com/", "nosnch.in/")
# Where the path's next part is the secret, if it looks generated.
_HOOK_FOLDERS = ("hook/", "hooks/", "/with/key/", "/integration/", "/heartbeat/", "/api/push/", "/receiver/v1/http/")
# A dataset's path may have such a folder too, so the path must be that of a request.
_REQUEST = (
    r"""(?:https?://|(?i:url|endpoint)["']?[:=] ?["']?/|\b(?:POST|PUT|GET) /"""
    r"""|(?<![\w./@-])[\w.-]++(?<=\.com|\.net|\.org|\.app|\.dev|.\.io)/)[^\s"']*+$"""
)
# Apprise's URLs for these are made of tokens.
_SERVICES = ("slack://", "discord://", "msteams://", "tgram://", "pagerduty://", "opsgenie://", "gchat://", "pover://")


def _after(prefixes: tuple[str, ...], secret: str = _REST) -> str:
    return rf"(?i:{'|'.join(prefixes)})({secret})"


_LOGINS = Shapes(
    Shape(("://",), r"https?://([\w.~%-]{20,512}+)(?:@|:(?:x-oauth-basic|[xX])?@)"),
    Shape(("://",), r"(?:rediss?|nats|https?)://([\w.~%-]{8,512}+):?@", is_random),
    Shape(("jdbc:oracle:",), r"jdbc:oracle:\w{1,8}:[\w$#]{1,128}+/(\S{1,256})@"),
    # Without a scheme, as Go's drivers, proxies and Oracle's clients take a login.
    Shape((":",), rf"{_START}(?!mailto:|serviceAccount:|group:)[\w.-]{{1,64}}+:(?!//)(\S{{1,128}}?)@(?:{_DSN_HOST})"),
    Shape(("/",), rf"{_START}[\w$#]{{1,64}}+/([^\s/@]{{1,128}}+)@(?://|\(DESC|{_HOST}:\d{{4,5}}[/:])"),
)
_PGPASS = Shapes(
    Shape((":543", ":643", ":*:"), r"""(?<![^\s"'])[\w.*-]++:(?:\d{4}|\*):[\w*-]++:[\w.@-]++:([^\s"']++)"""),
)
_PATHS = Shapes(
    Shape(_HOOK_HOSTS, _after(_HOOK_HOSTS)),
    # HTTP clients report the path apart from the host.
    Shape(
        ("services/t", "workflows/t", "triggers/"),
        rf"(?:^|/)(?:services|workflows|triggers)/([TE][A-Z0-9]{{2,16}}+/[A-Z0-9]{{2,20}}+/{_REST})",
    ),
    Shape(("/api/webhooks/",), rf"(?:discord(?:app)?\.com/api/webhooks/|/api/webhooks/(?=\d{{6}}))({_REST})"),
    Shape(("/webhook",), rf"(?:\.office\.com/webhook|/webhookb2/(?=[0-9a-f]{{8}}))({_REST})"),
    Shape(("/bot",), r"/bot(\d{5,16}+:[^\s/]++)"),
    Shape(("&p=",), r"""[?&]u=[^\s&]{1,128}+&p=([^\s&"']++)"""),
    Shape(("code=", "key=", "ticket=", "appid="), r"[?&](?:code|key|ticket|appid)=([\w%+/=.~-]{12,}+)", is_random),
    Shape(_SERVICES, _after(_SERVICES), is_random),
)


def find(text: str, lowered: str) -> Iterator[Span]:
    if "@" in text:
        yield from _passwords(text)
        yield from _LOGINS.find(text, lowered)
        yield from _short_logins(text)
    if ":" in text:
        yield from _PGPASS.find(text, lowered)
    if "/" in text or "?" in text:
        yield from _PATHS.find(text, lowered)
        if has_any(lowered, _HOOK_FOLDERS):
            yield from _hooks(text)


def _hooks(text: str) -> Iterator[Span]:
    for hook in regex(_after(_HOOK_FOLDERS, r"[\w=-]{12,}+(?:/[\w-]{12,}+)?") + r"(?!\.[a-z])").finditer(text):
        before = text[max(0, hook.start() - 256) : hook.start(1)]
        # A dataset's name is read apart from its host.
        is_whole_path = hook.end() == len(text) and "-" not in hook[1] and is_whole(r"/?(?:web)?hooks?/", before)
        if is_random(hook[1]) and (is_whole_path or regex(_REQUEST).search(before)):
            yield hook.span(1)


def _short_logins(text: str) -> Iterator[Span]:
    """Find user:password@host, and Oracle's user/password@alias and user/password@host/service."""
    for login in regex(_SHORT_LOGIN).finditer(text):
        user, divider, password, host, service = login.groups()
        if is_stand_in(password) or password == "password" or is_whole(_VERSION, host):
            continue
        is_strong = is_password_like(password) and not is_whole(r"[a-z0-9._+-]++", password)
        if divider == ":":
            is_secret = is_strong and not is_whole(_BEFORE_E_MAIL, user)
        elif is_strong or is_whole(_REALM, host):
            is_secret = is_strong
        else:
            around = text[max(0, login.start() - 100) : login.start()] + text[login.end(3) : login.end()]
            is_principal = user == "user" or is_whole(r"_HOST|.*\.\w++", password)
            is_alias = host.isupper() and len(password) > 4 and not (service or is_principal)
            is_chosen = is_password_like(password) and (bool(service) or "." not in host)
            is_secret = is_alias or is_chosen or regex(_ORACLE).search(around) is not None
        if is_secret:
            yield login.span(3)


def _passwords(text: str) -> Iterator[Span]:
    for login in regex(_LOGIN).finditer(text):
        start, (password, _, host) = login.start(2), login[2].rpartition("@")
        has_port = (
            regex(r"\d{1,5}(?:,[\w.-]++:\d{1,5})*+(?:[/?#]|\W*+$)").match(password or login[2])
            and not password.isdigit()
        )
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
