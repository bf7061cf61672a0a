"""A loopback OTLP/HTTP receiver that keeps the spans, logs and points that it is sent."""

import gzip
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status


@dataclass(frozen=True)
class Item:
    """A span, a log record (its name is its body) or a metric's point."""

    name: str
    trace_id: str
    span_id: str
    attributes: dict
    resource: dict
    #: The protobuf message.
    raw: object
    parent_id: str | None = None
    is_error: bool = False


class OtlpReceiver:
    def __init__(self, tls=None):
        self.spans, self.logs, self.points = [], [], []
        #: (path, headers) of every request, answered or not.
        self.requests = []
        #: The status to refuse with, by signal.
        self.refusing = {}
        #: The headers of each response, and its body by signal.
        self.headers, self.replies = {}, {}
        self.max_bytes, self.delay_seconds = float("inf"), 0
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.requests.append((self.path, self.headers))
                signal = self.path.rpartition("/")[2]
                time.sleep(receiver.delay_seconds)
                status = 413 if len(body) > receiver.max_bytes else receiver.refusing.get(signal, 200)
                if status == 200:
                    is_packed = self.headers["Content-Encoding"] == "gzip"
                    getattr(receiver, f"_take_{signal}")(gzip.decompress(body) if is_packed else body)
                reply = receiver.replies.get(signal, b"")
                with suppress(ConnectionError):  # the client has timed out
                    self.send_response(status)
                    usual = {"Content-Type": "application/x-protobuf", "Content-Length": len(reply)}
                    for name, value in (usual | receiver.headers).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(reply)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def requests_for(self, signal):
        return [headers for path, headers in self.requests if path.endswith(signal)]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _take_traces(self, body):
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in group.scope_spans for span in scope.spans):
                parent, is_error = (span.parent_span_id.hex() or None, span.status.code == Status.STATUS_CODE_ERROR)
                self.spans.append(_item(span.name, span, span.attributes, group, span, parent, is_error))

    def _take_logs(self, body):
        for group in ExportLogsServiceRequest.FromString(body).resource_logs:
            for line in (line for scope in group.scope_logs for line in scope.log_records):
                self.logs.append(_item(line.body.string_value, line, line.attributes, group, line))

    def _take_metrics(self, body):
        for group in ExportMetricsServiceRequest.FromString(body).resource_metrics:
            for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
                for point in metric.gauge.data_points:
                    [exemplar] = point.exemplars
                    attributes = [*point.attributes, *exemplar.filtered_attributes]
                    self.points.append(_item(metric.name, exemplar, attributes, group, point))


def _item(name, context, attributes, group, *rest):
    ids = context.trace_id.hex(), context.span_id.hex()
    return Item(name, *ids, _plain(attributes), _plain(group.resource.attributes), *rest)


def _plain(attributes):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}
