"""Recording under `profile: audit`, where a record is durable once it is in the providers' outbox."""

import re
from contextlib import closing, suppress

from pipeledger.common.threads import BackgroundCall
from pipeledger.config.files import read_text
from pipeledger.config.settings import Settings
from pipeledger.delivery import timeouts
from pipeledger.delivery.channel import Channel
from pipeledger.model.errors import AuditError, ConfigError
from pipeledger.model.events import Event, OwnError
from pipeledger.model.times import utc_now
from pipeledger.providers.profile import require_durable_provider
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder

_WAIT_SECONDS = 30.0
_PROFILE = re.compile(r"""^[ \t]*profile[ \t]*:[ \t]*["']?audit\b""", re.IGNORECASE | re.MULTILINE)
_accepted: Settings | None = None
# However many hooks fail while the store hangs, at most one thread waits for it.
_bypass: BackgroundCall[None] | None = None


class Audit:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def record(self, events: list[Event], users_error: BaseException | None = None) -> None:
        """Commit the events, or raise AuditError. The user's own exception is never replaced."""
        if (problem := self._commit(events)) is None:
            return
        message = f"A record could not be made durable, which the audit profile requires. {problem}"
        self._channel.recorder.warn("audit", message)
        if users_error is None:
            raise AuditError(message)

    def _commit(self, events: list[Event]) -> str | None:
        recorder = self._channel.recorder
        try:
            set_aside = recorder.spool.count_set_aside()
            if recorder.record(events) is None:
                return None
        except Exception as error:
            return recorder.describe(error)
        if not self._channel.flush(_WAIT_SECONDS):
            return "The store did not take it. It waits in the spool."
        if recorder.spool.count_set_aside() > set_aside:
            return f"The store refused an event. It is in {recorder.spool.set_aside_folder}."
        return None


def audit_of(channel: Channel) -> Audit | None:
    """Return the audit recorder, or None without that profile. Raise ConfigError if its guarantee cannot be met."""
    return Audit(channel) if check_profile(channel.recorder.settings) else None


def check_profile(settings: Settings) -> bool:
    """Return whether the profile is `audit`. Raise ConfigError if it is, and its guarantee cannot be met."""
    global _accepted
    if settings.problem and (settings.file.is_audited or _asks_for_audit(settings)):
        raise ConfigError(f'"profile: audit" needs a valid config. {settings.problem}')
    if settings.file.is_audited and settings != _accepted:
        require_durable_provider(settings)
        _accepted = settings
    return settings.file.is_audited


def bypass_spool(recorder: Recorder, events: list[Event], error: Exception, *, wait: bool) -> None:
    """Write events that a hook could not spool straight to the store, with an error that opens an incident."""
    global _bypass
    lost = OwnError("audit", f"The spool did not take a record: {recorder.describe(error)}", utc_now())

    def deliver() -> None:
        with never_raises("audit", lambda: recorder), closing(Channel(recorder, "create")) as channel:
            channel.deliver_directly([lost])
            channel.deliver_directly(events)

    if recorder.settings.url and (_bypass is None or _bypass.wait(0)):
        _bypass = BackgroundCall(deliver, "pipeledger-delivery")
        _bypass.wait(timeouts.TASK_WAIT_SECONDS if wait else 0)


def _asks_for_audit(settings: Settings) -> bool:
    """Search the config's text for the audit profile, since a file that was never valid has no snapshot."""
    with suppress(ConfigError):
        return bool(settings.config_path and _PROFILE.search(read_text(settings.config_path)))
    return False
