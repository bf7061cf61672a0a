"""Runs the app and the ticks in one process."""

import gc
import socket
import threading
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta

import uvicorn

from pipeledger.config.loading import config_path, is_disabled, load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.audit import check_profile
from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger.delivery.ticker import keep_ticking
from pipeledger.model.errors import ConfigError
from pipeledger.model.urls import scheme_of
from pipeledger.recorder.never_raises import never_raises
from pipeledger.web.app import server_app
from pipeledger.web.token_file import TokenFile
from pipeledger.web.tokens import TokenGuard, environment_tokens, is_loopback

_STOP_SECONDS = 10


def serve(
    options: Options,
    address: tuple[str, int],
    root_path: str,
    tick_every: timedelta | None,
    on_listening: Callable[[int], None],
) -> None:
    """Serve until a signal stops it. `on_listening` is called with the port."""
    settings = load_valid_settings(options)
    check_profile(settings)
    if scheme_of(settings.store_url) in ("http", "https"):
        raise ConfigError("The server needs a database as its store, not another server. Name one with --db.")
    guard = TokenGuard(environment_tokens(), TokenFile(config_path(options), settings.env))
    if not (guard.needs_token() or is_loopback(address[0])):
        raise ConfigError(
            f"Other hosts could reach {address[0]}, so the server needs a token. "
            "Set PIPELEDGER_TOKEN, for example to the output of: openssl rand -hex 24"
        )
    channels, stop = ReloadingChannel(options), threading.Event()
    ticks = threading.Thread(target=keep_ticking, args=(channels, tick_every, stop), daemon=True)
    with never_raises("delivery", lambda: channels.current.recorder):
        channels.current.backend.push_config()
    app = server_app(lambda: channels.current, guard, root_path)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Uvicorn raises the signal again once this returns. A tick cut short could repeat an alert.
            stop.set()
            await super().shutdown(sockets)
            if ticks.is_alive():
                ticks.join(_STOP_SECONDS)

    config = uvicorn.Config(
        app,
        root_path=root_path,
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    with closing(_listen(*address)) as listener:
        if tick_every and not is_disabled():
            ticks.start()
        threading.Thread(target=app.state.intake.keep_draining, args=[stop], daemon=True).start()
        on_listening(listener.getsockname()[1])
        # Otherwise, garbage collections of the whole heap double the time of every few large pages.
        gc.freeze()
        gc.set_threshold(100_000)
        Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise ConfigError(f"Cannot listen on {host}:{port}: {reason}. Change --host or --port.") from None
    # Accepted sockets inherit it. Without it, each response on a keep-alive connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
