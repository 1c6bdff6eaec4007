"""A node's bootstrap token."""

import hmac
import string
from dataclasses import dataclass, field
from datetime import datetime

from domain import names
from domain.wire.meta import Json, format_time
from domain.wire.nodeclaim import NodeClaim

NAMESPACE = "kube-system"
# kubeadm binds this group to the roles that let a kubelet ask for its certificate and have it approved.
_GROUP = "system:bootstrappers:kubeadm:default-node-token"
_ALPHABET = string.ascii_lowercase + string.digits


@dataclass(frozen=True)
class BootstrapToken:
    id: str
    secret: str = field(repr=False)


def derive_token(key: str, seed: str) -> BootstrapToken:
    """Derived, because user data is fixed at creation and Tenon may not read a Secret back.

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
