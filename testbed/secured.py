"""One Apache Kafka with TLS, mutual TLS, three SASL mechanisms and an authorizer."""

import base64
import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import NamedTuple

import trustme
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives import serialization

from testbed.broker import JarBroker, free_port

PASSWORD = "correct-horse-battery"
USER = "streamproc"
"""May do only what an ACL allows. A client of the PLAINTEXT or the TLS listener may do anything."""
_MODULES = "org.apache.kafka.common.security"


class Secured(NamedTuple):
    addresses: dict[str, str]
    """By listener: PLAINTEXT, TLS, MTLS and SASL."""
    folder: Path
    """Holds ca.pem, and the user's client.pem, client.key and password.txt."""
    token_url: str


def _pem(certificate):
    """The key, in the PKCS #8 form that Java needs, and then the certificate."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return (
        key.private_bytes(*form, serialization.NoEncryption())
        + certificate.cert_chain_pems[0].bytes()
    )


class _Tokens(BaseHTTPRequestHandler):
    """An OAuth token endpoint. Its tokens are unsigned, as the broker's own validator wants."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        now = int(time.time())
        parts = [{"alg": "none"}, {"sub": USER, "iat": now - 5, "exp": now + 3600}]
        encoded = [base64.urlsafe_b64encode(json.dumps(each).encode()).decode() for each in parts]
        token = "".join(each.rstrip("=") + "." for each in encoded)
        expected = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        is_known = self.headers["Authorization"] == f"Basic {expected}"
        self.send_response(200 if is_known else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        answer = {"access_token": token} if is_known else {"error": "invalid_client"}
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextmanager
def secured_broker(folder):
    authority = trustme.CA()
    ca, server = folder / "ca.pem", folder / "server.pem"
    ca.write_bytes(authority.cert_pem.bytes())
    server.write_bytes(_pem(authority.issue_cert("127.0.0.1")))
    client = authority.issue_cert("client.test", common_name=USER)
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    client.private_key_pem.write_to_path(folder / "client.key")
    (folder / "password.txt").write_text(PASSWORD + "\n")
    protocols = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_SSL"}
    listeners = {name: (free_port(), protocol) for name, protocol in protocols.items()}
    logins = {
        "plain": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"',
        "scram-sha-512": "scram.ScramLoginModule required",
        "oauthbearer": "oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker"',
    }
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": server,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": ca,
        "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]*).*$/$1/",
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": ",".join(logins).upper(),
        **{
            f"listener.name.sasl.{name}.sasl.jaas.config": f"{_MODULES}.{login};"
            for name, login in logins.items()
        },
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with (
        JarBroker(listeners=listeners, properties=properties) as broker,
        ThreadingHTTPServer(("127.0.0.1", 0), _Tokens) as tokens,
    ):
        admin = AdminClient({"bootstrap.servers": broker.address})
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        user = UserScramCredentialUpsertion(USER, scram, PASSWORD.encode())
        admin.alter_user_scram_credentials([user])[USER].result()
        addresses = {name: f"127.0.0.1:{port}" for name, (port, _) in listeners.items()}
        addresses["PLAINTEXT"] = broker.address
        Thread(target=tokens.serve_forever, daemon=True).start()
        try:
            yield Secured(addresses, folder, f"http://127.0.0.1:{tokens.server_port}")
        finally:
            tokens.shutdown()
