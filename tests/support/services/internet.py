"""A proxy on loopback that answers for the services' own https addresses, and passes nothing on."""

import json
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    path: str
    query: dict
    headers: object
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


@dataclass(frozen=True)
class Reply:
    status: int = 200
    #: Text, or anything else as JSON.
    body: object = ""
    headers: dict = field(default_factory=dict)


class Internet:
    """A stand-in has `hosts`, which are patterns, and `answer(request)`, which returns a Reply."""

    def __init__(self, folder, monkeypatch):
        self.stand_ins = []
        self._folder, self._monkeypatch = folder, monkeypatch
        self._key, self._contexts, self._lock = ec.generate_private_key(ec.SECP256R1()), {}, threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.internet = self

    def add(self, stand_in):
        self.stand_ins.append(stand_in)
        return stand_in

    def __enter__(self):
        authority = self._folder / "stand-in-ca.pem"
        authority.write_bytes(self._certificate(None))
        proxy = f"http://127.0.0.1:{self._server.server_port}"
        for name, value in {"https_proxy": proxy, "http_proxy": proxy, "no_proxy": "127.0.0.1,localhost"}.items():
            self._monkeypatch.setenv(name, value)
            self._monkeypatch.setenv(name.upper(), value)
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
            self._monkeypatch.setenv(name, str(authority))
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def stand_in_for(self, host):
        return next((one for one in self.stand_ins if any(fnmatchcase(host, name) for name in one.hosts)), None)

    def context_for(self, host):
        with self._lock:
            if host not in self._contexts:
                path = self._folder / f"stand-in-{len(self._contexts)}.pem"
                key_format = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
                path.write_bytes(self._certificate(host) + self._key.private_bytes(*key_format))
                self._contexts[host] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                self._contexts[host].load_cert_chain(path)
            return self._contexts[host]

    def _certificate(self, host):
        """Return a host's certificate, or with None the authority's own."""
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={name}") for name in ("stand-in CA", "stand-in"))
        now, public = datetime.now(UTC), self._key.public_key()
        serial, times = x509.random_serial_number(), (now - timedelta(days=1), now + timedelta(days=1))
        builder = x509.CertificateBuilder(issuer, subject if host else issuer, public, serial, *times)
        extensions = [
            (x509.BasicConstraints(ca=not host, path_length=None), True),
            (x509.KeyUsage(True, False, False, False, False, not host, False, False, False), True),
            (x509.SubjectKeyIdentifier.from_public_key(public), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(public), False),
            *([(x509.SubjectAlternativeName([x509.DNSName(host)]), False)] if host else []),
        ]
        for extension in extensions:
            builder = builder.add_extension(*extension)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        internet, host = self.server.internet, self.path.rpartition(":")[0]
        if internet.stand_in_for(host) is None:
            self.send_error(502)
            return
        self.send_response(200)
        self.end_headers()
        # A client that does not trust the certificate hangs up.
        with suppress(OSError), internet.context_for(host).wrap_socket(self.connection, server_side=True) as secure:
            _Handler(secure, self.client_address, self.server)

    def do_POST(self):
        parts, host = urlsplit(self.path), self.headers["Host"].partition(":")[0].lower()
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, host, parts.path, dict(parse_qsl(parts.query)), self.headers, content)
        stand_in = self.server.internet.stand_in_for(host)
        reply = stand_in.answer(request) if stand_in else Reply(502)
        is_text = isinstance(reply.body, str)
        body = (reply.body if is_text else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        kind = "text/plain" if is_text else "application/json"
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def log_message(self, *_):
        pass
