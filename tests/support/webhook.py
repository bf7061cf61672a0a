"""A loopback HTTP server that keeps the JSON bodies that it is sent, and can fail, hang and rate-limit."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook:
    def __init__(self, tls=None):
        #: What was accepted.
        self.bodies = []
        #: (path, headers, body) of every request, accepted or not.
        self.requests = []
        self.status, self.headers, self.reply = 200, {}, b"ok"
        self.is_answering = threading.Event()
        self.is_answering.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                hook.requests.append((self.path, self.headers, body))
                hook.on_request()
                if not hook.is_answering.is_set():
                    hook.is_answering.wait()
                    return
                if hook.status < 300 and body is not None:
                    hook.bodies.append(body)
                self.send_response(hook.status)
                for name, value in hook.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(hook.reply)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_answering.set()
        self._server.shutdown()
        self._server.server_close()

    def on_request(self):
        """A subclass can set the answer here."""

    def events(self, kind=None):
        """Return (event, subject) for each message so far."""
        return [(body["event"], body["subject"]) for body in self.bodies if kind in (None, body["kind"])]

    def told(self):
        """Return (event, kind, subject) for each message so far."""
        return [(body["event"], body["kind"], body["subject"]) for body in self.bodies]
