"""The steps of `kubeadm join` and of a kubelet's TLS bootstrap, against the real API server."""

import asyncio
import base64
import hashlib
import hmac
import ssl
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from sandbox.kube import Object
from sandbox.machines.user_data import Join, JoinError

CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
KUBELET_CONFIG = "/api/v1/namespaces/kube-system/configmaps/kubelet-config"
REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
PEM = serialization.Encoding.PEM
RETRY_SECONDS = 0.2


class NotYet(JoinError):
    """kubeadm would try again, until its time is up."""


@dataclass(frozen=True)
class Api:
    """The API server, as seen with one identity."""

    url: str
    tls: ssl.SSLContext | bool
    token: str = ""

    async def call(self, method: str, path: str, body: Object | None = None) -> Object:
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        try:
            async with (
                aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=self.tls)) as session,
                session.request(method, self.url + path, json=body, headers=headers, allow_redirects=False) as reply,
            ):
                answer: Object = await reply.json()
        except (aiohttp.ClientError, OSError) as error:
            raise NotYet(f"the API server cannot be reached ({type(error).__name__})") from None
        if reply.status >= 400:
            raise NotYet(f"the API server answered {reply.status}: {answer.get('message')}")
        return answer


class Kubeadm:
    def __init__(self, join: Join, server: str, patience: float) -> None:
        self._join = join
        self._server = server
        self._deadline = time.monotonic() + patience

    async def join(self) -> tuple[Api, Object]:
        """The node's own identity, and its kubelet's configuration."""
        self._check_address(f"https://{self._join.endpoint}")
        cluster = await self.patiently(self._discover)
        authority = base64.b64decode(cluster["certificate-authority-data"])
        if not any(_pin(each) in self._join.ca_hashes for each in x509.load_pem_x509_certificates(authority)):
            raise JoinError("the cluster's CA matches none of the pinned hashes")
        # As kubeadm does, it goes on with the server that the cluster names.
        self._check_address(cluster["server"])
        bootstrap = Api(self._server, ssl.create_default_context(cadata=authority.decode()), self._join.token)
        stored = await self.patiently(lambda: bootstrap.call("GET", KUBELET_CONFIG))
        configuration = yaml.safe_load(stored["data"]["kubelet"]) | self._join.kubelet_settings
        return Api(self._server, await self._client_identity(bootstrap, authority)), configuration

    async def patiently(self, step: Callable[[], Awaitable[Object]]) -> Object:
        while True:
            try:
                return await step()
            except NotYet:
                if time.monotonic() > self._deadline:
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    def _check_address(self, url: str) -> None:
        """No other address is ever dialled, whatever the user data says."""
        if urlsplit(url).netloc.replace("localhost:", "127.0.0.1:") != urlsplit(self._server).netloc:
            raise JoinError(f"nothing answers at {urlsplit(url).netloc}")

    async def _discover(self) -> Object:
        # Unverified, as the machine knows no CA yet. The token's signature and the pin are what it trusts.
        data = (await Api(self._server, False).call("GET", CLUSTER_INFO))["data"]
        token_id, _, secret = self._join.token.partition(".")
        header, _, signature = data.get(f"jws-kubeconfig-{token_id}", "").partition("..")
        if not signature:
            raise NotYet("cluster-info has no signature for its token")
        signed = f"{header}.{_url_safe(data['kubeconfig'].encode())}"
        if _url_safe(hmac.digest(secret.encode(), signed.encode(), "sha256")) != signature:
            raise JoinError("cluster-info is not signed with its token")
        cluster: Object = yaml.safe_load(data["kubeconfig"])["clusters"][0]["cluster"]
        return cluster

    async def _client_identity(self, bootstrap: Api, authority: bytes) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        request = await self.patiently(lambda: bootstrap.call("POST", REQUESTS, _request(self._join.node_name, key)))

        async def issued() -> Object:
            status: Object = (await bootstrap.call("GET", f"{REQUESTS}/{request['metadata']['name']}"))["status"]
            if "certificate" not in status:
                raise NotYet("its certificate was not issued")
            return status

        certificate = base64.b64decode((await self.patiently(issued))["certificate"])
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        context = ssl.create_default_context(cadata=authority.decode())
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "kubelet.pem").write_bytes(certificate + private)
            context.load_cert_chain(Path(folder) / "kubelet.pem")
        return context


def _request(node_name: str, key: ec.EllipticCurvePrivateKey) -> Object:
    subject = [
        x509.NameAttribute(NameOID.ORGANIZATION_NAME, "system:nodes"),
        x509.NameAttribute(NameOID.COMMON_NAME, f"system:node:{node_name}"),
    ]
    signed = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(subject)).sign(key, hashes.SHA256())
    return {
        "metadata": {"generateName": "csr-"},
        "spec": {
            "request": base64.b64encode(signed.public_bytes(PEM)).decode(),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        },
    }


def _pin(certificate: x509.Certificate) -> str:
    key = certificate.public_key()
    info = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return f"sha256:{hashlib.sha256(info).hexdigest()}"


def _url_safe(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).decode().rstrip("=")
