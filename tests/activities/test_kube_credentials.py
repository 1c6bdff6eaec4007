"""Credentials that expire or are rotated under a running client."""

import asyncio
import json
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from kubernetes.aio.config import incluster_config

from activities.clients.kube import credentials, kinds
from activities.clients.kube.errors import KubeError
from activities.clients.kube.informer import Informer
from tests.support.api_server import ApiServer
from tests.support.waiting import eventually
from worker.errors import UserError
from worker.runtime.connections import connect_kube
from worker.settings import ConnectionSettings

VERSION = "client.authentication.k8s.io/v1"


class Plugin:
    """An exec plugin that prints a file, and fails while there is none."""

    def __init__(self, server):
        self.output, self._log = server.directory / "credential.json", server.directory / "runs"
        script = 'echo >> "$0"; cat "$1"'
        self.user = {
            "exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script, str(self._log), str(self.output)]}
        }
        server.write_kubeconfig(self.user)

    @property
    def runs(self):
        return len(self._log.read_text())

    def gives(self, token, seconds=3600):
        status = {"token": token, "expirationTimestamp": (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()}
        self.prints(status)

    def gives_certificate(self, server, name, seconds=3600):
        key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
        now = datetime.now(UTC)
        draft = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now, now + timedelta(seconds=seconds))
        certificate = draft.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()
        server.tls.load_verify_locations(cadata=certificate)
        server.tls.verify_mode = ssl.CERT_REQUIRED
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        self.prints({"clientCertificateData": certificate, "clientKeyData": private})

    def prints(self, status):
        self.output.write_text(json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}))


@pytest.fixture
async def server(tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_RENEWALS_APART_SECONDS", 0)
    monkeypatch.setattr(credentials, "_OVERDUE_RECHECK", timedelta(seconds=1))
    async with ApiServer(tmp_path) as server:
        yield server


@pytest.fixture
def plugin(server):
    plugin = Plugin(server)
    plugin.gives("old")
    return plugin


async def test_a_token_is_renewed_when_it_expires_without_cutting_off_a_watch(server, plugin):
    plugin.gives("old", seconds=2)
    async with server.client() as kube, kube.watch(kinds.NODES, "1") as events:
        plugin.gives("new")

        async def renewed():
            await kube.list(kinds.NODES)
            return server.tokens[-1] == "new"

        await eventually(renewed)
        await server.watches[0].write(b'{"type": "BOOKMARK"}\n')
        assert await anext(events) == {"type": "BOOKMARK"}
    assert plugin.runs == 2


async def test_a_plugins_certificate_is_renewed_when_it_expires(server, plugin):
    plugin.gives_certificate(server, "old", seconds=3)
    async with server.client() as kube:
        plugin.gives_certificate(server, "new")

        async def renewed():
            await kube.list(kinds.NODES)
            return server.tokens[-1] == "new"

        await eventually(renewed)


async def test_many_calls_and_a_watch_that_get_401_run_the_plugin_once_and_succeed(server, plugin):
    async with server.client() as kube:
        informer = Informer(kube, kinds.NODES)
        await informer.relist()
        plugin.gives("new")
        server.accepts = lambda token: token == "new"

        following = asyncio.create_task(informer.follow())
        await asyncio.gather(*(kube.list(kinds.NODES) for _ in range(10)))
        await eventually(lambda: informer.current)
        following.cancel()

    assert [each.token for each in server.requests if each.is_watch] == ["old", "new"]
    assert plugin.runs == 2


async def test_a_plugin_that_fails_for_a_while_never_makes_the_client_anonymous(server, plugin):
    async with server.client() as kube:
        plugin.output.unlink()
        server.accepts = lambda token: token == "new"
        with pytest.raises(KubeError, match="Unauthorized"):
            await kube.list(kinds.NODES)

        plugin.gives("new")
        await kube.list(kinds.NODES)
    assert server.tokens == ["old", "old", "new"]


async def test_a_plugin_that_fails_at_the_start_is_named(server, plugin):
    plugin.output.unlink()

    with pytest.raises(UserError, match="its exec plugin gave no credentials"):
        await connect_kube(ConnectionSettings(kubeconfig=str(server.kubeconfig)))


async def test_credentials_that_stay_refused_are_tried_twice(server):
    server.accepts = lambda _: False
    async with server.client() as kube:
        with pytest.raises(KubeError) as refused:
            await kube.list(kinds.NODES)
    assert (refused.value.status, len(server.requests)) == (401, 2)


async def test_a_renewal_keeps_to_its_context_and_its_server(server, plugin):
    async with server.client() as kube:
        plugin.gives("new")
        server.accepts = lambda token: token != "old"
        server.write_kubeconfig(plugin.user, path="/another-cluster")
        with pytest.raises(KubeError, match="Unauthorized"):
            await kube.list(kinds.NODES)

        server.write_kubeconfig(plugin.user, current="other")
        await kube.list(kinds.NODES)
    assert server.tokens == ["old", "old", "new"]


@pytest.mark.parametrize("in_cluster", [True, False])
async def test_a_rotated_token_file_is_read_again(server, monkeypatch, in_cluster):
    token_file = server.directory / "token"
    token_file.write_text("old")
    server.write_kubeconfig({"tokenFile": "token"})
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token_file))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(server.directory / "ca.crt"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))

    async with server.client(in_cluster=in_cluster) as kube:
        token_file.write_text("new")
        server.accepts = lambda token: token == "new"
        await kube.list(kinds.NODES)
    assert server.tokens == ["old", "new"]
