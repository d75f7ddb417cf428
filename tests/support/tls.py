"""A certificate for servers on loopback that stand in for others."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Certificate:
    """It signs itself, so a client is given `path` as its authority."""

    def __init__(self, folder, *hosts):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=test")
        names = [*map(x509.DNSName, hosts), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        day = timedelta(days=1)
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        signed = builder.add_extension(x509.SubjectAlternativeName(names), False).sign(key, hashes.SHA256())
        pem = serialization.Encoding.PEM
        self.path, self.key_path = folder / "glassmind.crt", folder / "glassmind.key"
        self.path.write_bytes(signed.public_bytes(pem))
        self.key_path.write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )

    def for_a_server(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.key_path)
        return context

    def for_a_client(self):
        return ssl.create_default_context(cafile=self.path)
