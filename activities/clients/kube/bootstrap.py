"""What Kubernetes gives a plain Linode so that it can join: where the control plane is, and a token."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider import bootstrap

CLUSTER_INFO = "kube-public/cluster-info"

ResultT = TypeVar("ResultT")


class NotJoinableError(Exception):
    """A person must mend the cluster, Tenon's permissions or its settings."""


class Bootstrap:
    def __init__(self, kube: KubeClient, *, key: str, endpoint: str | None, ca_bundle: str | None) -> None:
        self._kube = kube
        self._key = key
        self._endpoint = endpoint
        self._ca_bundle = ca_bundle

    async def control_plane(self) -> bootstrap.ControlPlane:
        url, bundle = self._endpoint, self._ca_bundle
        if not url or not bundle:
            published_url, published_bundle = await self.cluster_info()
            url, bundle = url or published_url, bundle or published_bundle
        return bootstrap.ControlPlane(
            endpoint=_read(bootstrap.endpoint_of, url, f"the server in the ConfigMap {CLUSTER_INFO}"),
            ca_hashes=_read(bootstrap.ca_hashes_of, bundle, f"the CA in the ConfigMap {CLUSTER_INFO}"),
            version=_read(bootstrap.version_of, await self._kube.version(), "Kubernetes' version"),
        )

    async def cluster_info(self) -> tuple[str, str]:
        """The server's URL and CA bundle, as the cluster publishes them for kubeadm."""
        try:
            info = await self._kube.get(kinds.CONFIG_MAPS, CLUSTER_INFO)
        except KubeError as error:
            if error.status != 403:
                raise
            raise NotJoinableError(f"Tenon may not read the ConfigMap {CLUSTER_INFO}: {error}") from None
        if info is None:
            raise NotJoinableError(f"the cluster has no ConfigMap {CLUSTER_INFO}, which `kubeadm join` needs")
        return _read(bootstrap.read_cluster_info, info.data.get("kubeconfig", ""), f"the ConfigMap {CLUSTER_INFO}")

    def token(self, seed: str) -> bootstrap.BootstrapToken:
        return bootstrap.derive_token(self._key, seed)

    async def issue(self, token: bootstrap.BootstrapToken, claim: NodeClaim, lifetime: timedelta) -> None:
        """Makes the token valid from now on. Tenon may not edit a Secret, so one that exists is made again."""
        manifest = bootstrap.token_secret(token, claim, datetime.now(UTC) + lifetime)
        try:
            if await self._kube.create(kinds.SECRETS, manifest) is None:
                await self.revoke(token.id)
                await self._kube.create(kinds.SECRETS, manifest)
        except KubeError as error:
            if not 400 <= error.status < 429:
                raise
            why = str(error).replace(token.secret, "(hidden)")
            raise NotJoinableError(f"Kubernetes refused the node's bootstrap token: {why}") from None

    async def revoke(self, token_id: str) -> None:
        await self._kube.delete_unseen(kinds.SECRETS, f"{bootstrap.NAMESPACE}/{bootstrap.secret_name(token_id)}")


def _read(parse: Callable[[str], ResultT], text: str, subject: str) -> ResultT:
    try:
        return parse(text)
    except ValueError as error:
        raise NotJoinableError(f"{subject} {error}") from None
