"""TLS in front of the sandbox's Temporal, which admits only callers with a certificate."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from sandbox.servers.keys import write_keys
from sandbox.servers.ports import LOOPBACK


@asynccontextmanager
async def temporal_behind_tls(sandbox, directory):
    """Yields its address. The directory then holds ca.crt, and the caller's tls.crt and tls.key."""
    write_keys(directory)
    _write_client_certificate(directory)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=directory / "ca.crt")
    context.load_cert_chain(directory / "server.crt", directory / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def relay(reader, writer):
        upstream_reader, upstream_writer = await asyncio.open_connection(*sandbox.temporal.address.split(":"))
        await asyncio.gather(_copy(reader, upstream_writer), _copy(upstream_reader, writer))

    port = sandbox.free_port()
    server = await asyncio.start_server(relay, LOOPBACK, port, ssl=context)
    try:
        yield f"{LOOPBACK}:{port}"
    finally:
        server.close()


async def _copy(reader, writer):
    with suppress(OSError):
        while chunk := await reader.read(65536):
            writer.write(chunk)
            await writer.drain()
    writer.close()


def _write_client_certificate(directory):
    (directory / "tls.key").write_bytes((directory / "service-accounts.key").read_bytes())
    key, signer = (
        serialization.load_pem_private_key((directory / f).read_bytes(), None) for f in ("tls.key", "ca.key")
    )
    issuer = x509.load_pem_x509_certificate((directory / "ca.crt").read_bytes()).subject
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(issuer, x509.Name.from_rfc4514_string("CN=worker"), key.public_key(), 1)
        .not_valid_before(now - day)
        .not_valid_after(now + day)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    (directory / "tls.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
