"""Wraps openlineage-python's transports, so that `emit` raises unless the event has arrived."""

from collections import deque
from copy import deepcopy
from typing import Any

from openlineage.client import event_v2
from openlineage.client.facet_v2 import parent_run
from openlineage.client.transport import (
    AmazonDataZoneTransport,
    CompositeTransport,
    KafkaTransport,
    NoopTransport,
    TransformTransport,
    Transport,
    get_default_factory,
)
from requests import HTTPError, RequestException, Response

from pipeledger.model.errors import PipeledgerError
from pipeledger.openlineage.emission import Json
from pipeledger.providers import RecordRejectedError
from pipeledger.providers.builtin.endpoints import status_error

#: An attempt is a START and an end.
_EVENTS_IN_A_RECORD = 2


def open_transport(config: dict[str, Any]) -> Transport:
    transport = get_default_factory().create(deepcopy(config))  # the factory edits it
    if isinstance(transport, NoopTransport) and config["type"] != NoopTransport.kind:
        raise PipeledgerError(
            'OPENLINEAGE_DISABLED is set, so its transport would discard them. Unset it, or use "url".'
        )
    return _Confirmed(transport)


def run_event(event: Json) -> event_v2.RunEvent:
    """Return the event as the library's class. Given a dict, some transports drop it, and Kafka's sends no key."""
    facets = dict(event["run"]["facets"])
    if parent := facets.get("parent"):
        run, job = parent_run.Run(**parent["run"]), parent_run.Job(**parent["job"])
        facets["parent"] = parent_run.ParentRunFacet(run=run, job=job, producer=parent["_producer"])
    return event_v2.RunEvent(
        eventType=event_v2.RunState(event["eventType"]),
        eventTime=event["eventTime"],
        producer=event["producer"],
        run=event_v2.Run(event["run"]["runId"], facets),
        job=event_v2.Job(**event["job"]),
        inputs=[event_v2.InputDataset(**one) for one in event.get("inputs", ())],
        outputs=[event_v2.OutputDataset(**one) for one in event.get("outputs", ())],
    )


class _Confirmed(Transport):
    def __init__(self, transport: Any) -> None:
        self._transport = transport
        #: When one member of a composite fails, the record is tried again, and the others must not repeat it.
        self._sent: deque[Any] = deque(maxlen=_EVENTS_IN_A_RECORD)
        self._members = list(map(_Confirmed, transport.transports)) if isinstance(transport, CompositeTransport) else []
        if isinstance(transport, TransformTransport):
            transport.transport = _Confirmed(transport.transport)
        elif isinstance(transport, KafkaTransport):
            vars(transport)["producer"] = _ConfirmedProducer(transport.producer)

    def emit(self, event: Any) -> None:
        if event not in self._sent:
            (self._emit_to_members if self._members else self._emit)(event)
            self._sent.append(event)

    def close(self, timeout: float = -1) -> bool:
        return bool(self._transport.close())

    def _emit_to_members(self, event: Any) -> None:
        """Emit as a composite does, except that it would be content with one member's success."""
        config, errors = self._transport.config, []
        for member in self._members:
            try:
                member.emit(event)
            except Exception as error:
                errors.append(error)
                if not config.continue_on_failure:
                    break
            else:
                if not config.continue_on_success:
                    return
        if errors:
            # A rejection sets the record aside, so it must wait until the other members have it.
            raise min(errors, key=lambda error: isinstance(error, RecordRejectedError))

    def _emit(self, event: Any) -> None:
        try:
            response = self._transport.emit(event)
        except RequestException as error:  # its text quotes the URL
            if isinstance(error, HTTPError) and error.response is not None:
                raise status_error(error.response.status_code, error.response.headers.get("Retry-After")) from None
            raise PipeledgerError(f"Its endpoint cannot be reached ({type(error).__name__}).") from None
        except RuntimeError as error:
            if isinstance(self._transport, AmazonDataZoneTransport) and (cause := error.__cause__):
                # Its own text quotes the whole event, and not the reason.
                kind = RecordRejectedError if type(cause).__name__ == "ValidationException" else PipeledgerError
                raise kind(f"DataZone did not take it: {cause}") from None
            raise
        if isinstance(response, Response) and response.request.method != "POST":
            raise PipeledgerError("Its endpoint redirects to a page, which loses the event. Check its url.")


class _ConfirmedProducer:
    """A Kafka producer that waits for each message's delivery report. The transport only logs those."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.flush = producer.flush

    def produce(self, **message: Any) -> None:
        from confluent_kafka import KafkaError, KafkaException

        failures: list[Any] = []
        try:
            self._producer.produce(**message | {"on_delivery": lambda failure, _: failures.append(failure)})
        except KafkaException as error:
            failures.append(error.args[0])
        self._producer.flush()
        for failure in filter(lambda one: one is not None, failures):
            kind = RecordRejectedError if failure.code() == KafkaError.MSG_SIZE_TOO_LARGE else PipeledgerError
            raise kind(f"Kafka did not take it: {failure.str()}")
