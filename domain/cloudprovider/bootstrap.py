"""What a plain Linode needs in order to join: the control plane's address and CA, and a bootstrap token."""

import base64
import hashlib
import hmac
import re
import string
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import urlsplit

import yaml

from domain.apis import names
from domain.apis.meta import Json, format_time
from domain.apis.nodeclaim import NodeClaim

# The first whose kubeadm reads the configuration that Tenon writes, kubeadm.k8s.io/v1beta4.
_OLDEST_VERSION = (1, 31)

NAMESPACE = "kube-system"
# kubeadm binds this group to the roles that let a kubelet ask for its certificate and have it approved.
_GROUP = "system:bootstrappers:kubeadm:default-node-token"
_ALPHABET = string.ascii_lowercase + string.digits


@dataclass(frozen=True)
class ControlPlane:
    # host:port
    endpoint: str
    ca_hashes: tuple[str, ...]
    # Such as 1.34.3
    version: str


def endpoint_of(url: str) -> str:
    parts = urlsplit(url)
    host = parts.hostname or ""
    if parts.scheme != "https" or not re.fullmatch(r"[a-z0-9.:-]{1,253}", host) or parts.path.strip("/"):
        raise ValueError("must be like https://host or https://host:6443, for kubeadm to join it")
    return f"[{host}]:{parts.port or 443}" if ":" in host else f"{host}:{parts.port or 443}"


def ca_hashes_of(bundle: str) -> tuple[str, ...]:
    """kubeadm's pins for certificates in PEM, which may be in base64 as a kubeconfig has them."""
    # Imported here, as no command but the worker in instance mode should pay for it.
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    try:
        pem = bundle.encode() if "-----BEGIN" in bundle else base64.b64decode(bundle)
        keys = [certificate.public_key() for certificate in x509.load_pem_x509_certificates(pem)]
    except ValueError:
        raise ValueError("must hold certificates in PEM, as they are or in base64") from None
    encoded = (key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo) for key in keys)
    return tuple(dict.fromkeys(f"sha256:{hashlib.sha256(each).hexdigest()}" for each in encoded))


def version_of(git_version: str) -> str:
    """Returns the Kubernetes version without what a distribution appends, as in v1.33.6+lke7."""
    found = re.match(r"v?(\d+)\.(\d+)\.(\d+)", git_version, re.ASCII)
    if found is None or (int(found[1]), int(found[2])) < _OLDEST_VERSION:
        oldest = ".".join(map(str, _OLDEST_VERSION))
        raise ValueError(f"is {git_version!r}, and instance mode needs {oldest} or later")
    return ".".join(found.groups())


def read_cluster_info(kubeconfig: str) -> tuple[str, str]:
    """The server's URL and its CA bundle."""
    try:
        cluster = yaml.safe_load(kubeconfig)["clusters"][0]["cluster"]
        return str(cluster["server"]), str(cluster["certificate-authority-data"])
    except (yaml.YAMLError, LookupError, TypeError):
        raise ValueError("holds no kubeconfig with a server and certificate-authority-data") from None


@dataclass(frozen=True)
class BootstrapToken:
    id: str
    secret: str = field(repr=False)


def derive_token(key: str, seed: str) -> BootstrapToken:
    """Derives the bootstrap token, because user data is fixed at creation and Tenon may not read a Secret back.

    So every attempt and every replica arrives at the same token, without it being kept anywhere.
    """
    number = int.from_bytes(hmac.digest(key.encode(), f"tenon bootstrap token {seed}".encode(), "sha256"))
    text = "".join(_ALPHABET[number // len(_ALPHABET) ** place % len(_ALPHABET)] for place in range(22))
    return BootstrapToken(text[:6], text[6:])


def secret_name(token_id: str) -> str:
    return f"bootstrap-token-{token_id}"


def token_secret(token: BootstrapToken, claim: NodeClaim, expires: datetime) -> Json:
    # With an owner, Kubernetes removes the Secret even if the claim is removed by force.
    owner = {"apiVersion": f"{names.KARPENTER}/v1", "kind": "NodeClaim", "name": claim.name, "uid": claim.metadata.uid}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "bootstrap.kubernetes.io/token",
        "metadata": {"name": secret_name(token.id), "namespace": NAMESPACE, "ownerReferences": [owner]},
        "stringData": {
            "description": f"Made by Tenon for NodeClaim {claim.name}",
            "token-id": token.id,
            "token-secret": token.secret,
            "expiration": format_time(expires),
            "usage-bootstrap-authentication": "true",
            "usage-bootstrap-signing": "true",
            "auth-extra-groups": _GROUP,
        },
    }
