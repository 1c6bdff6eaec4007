"""The control plane as a joining machine must know it. Each function raises ValueError for what it cannot use."""

import base64
import hashlib
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

import yaml

# The first whose kubeadm reads the configuration that Tenon writes, kubeadm.k8s.io/v1beta4.
_OLDEST_VERSION = (1, 31)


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
    """Without what a distribution appends, as in v1.33.6+lke7."""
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
