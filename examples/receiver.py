"""Prints the alerts that pipeledger posts to it. Usage: python receiver.py PORT"""

import json
import sys
import textwrap
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"[{body['event']}] {body['kind']}: {body['subject']}, owner {body['owner'] or 'nobody'}")
        print(textwrap.indent(textwrap.fill(body["message"], 98, break_on_hyphens=False), "  "), flush=True)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        """Keep the access log out of the terminal."""


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9000), Receiver).serve_forever()
