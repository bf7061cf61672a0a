import shutil
import ssl
import subprocess

import pytest

from pipeledger.model.errors import PipeledgerError
from pipeledger.providers.builtin.endpoints import Endpoint
from tests.support.otlp import OtlpReceiver
from tests.support.past_runs import ago, past_run, store_and_send
from tests.support.programs import require
from tests.support.webhook import Webhook


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    require(shutil.which("openssl"), "OpenSSL is missing. Install it: apt-get install openssl")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run([*command.split(), *files], cwd=tmp_path, check=True, capture_output=True)
    return tmp_path / "cert.pem"


def test_private_certificate_is_trusted_only_when_it_is_named(certificate, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_name("key.pem"))
    with Webhook(tls) as server:
        with pytest.raises(PipeledgerError, match="certificate verify failed"):
            Endpoint({}, None).post(server.url, b"1")
        Endpoint({}, certificate).post(server.url, b"2")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        Endpoint({}, None).post(server.url, b"3")
    assert server.bodies == [2, 3]


def test_otlp_variables_name_the_certificates_of_mutual_tls(certificate, monkeypatch, write_config):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, certificate.with_name("key.pem"))
    tls.verify_mode = ssl.CERT_REQUIRED
    write_config("providers: [opentelemetry]")
    with OtlpReceiver(tls) as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(certificate))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_CLIENT_CERTIFICATE", str(certificate))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_KEY", str(certificate.with_name("key.pem")))
        store_and_send(past_run("orders", ago(minutes=1)))
    assert ([span.name for span in receiver.spans], receiver.logs) == (["load", "orders"], [])


@pytest.mark.parametrize("content", [None, "not a certificate"])
def test_unusable_ca_file_is_named(tmp_path, webhook, content):
    if content:
        (tmp_path / "ca.pem").write_text(content)
    with pytest.raises(PipeledgerError, match=r"ca\.pem is missing, or holds no PEM certificate"):
        Endpoint({}, tmp_path / "ca.pem").post(webhook.url.replace("http", "https"), b"1")
