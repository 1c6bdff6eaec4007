"""Learns from the API server where each kind is served."""

import asyncio
from dataclasses import dataclass
from urllib.parse import quote

from sandbox.kube.connection import Connection, KubeError

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
NEW_KIND_ATTEMPTS = 30


@dataclass(frozen=True)
class Resource:
    kind: str
    api_version: str
    plural: str
    namespaced: bool

    def collection(self, namespace: str | None) -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = f"/namespaces/{namespace}" if self.namespaced and namespace else ""
        return f"/{root}/{self.api_version}{scope}/{self.plural}"

    def item(self, name: str, namespace: str | None) -> str:
        return f"{self.collection(namespace or 'default')}/{quote(name, safe='')}"


class Discovery:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known: dict[tuple[str, str | None], Resource] = {}

    async def find(self, kind: str, api_version: str | None = None) -> Resource:
        # A CRD is listed a moment after it is created.
        for attempt in range(NEW_KIND_ATTEMPTS):
            if resource := self._known.get((kind, api_version)):
                return resource
            await asyncio.sleep(0.1 if attempt else 0)
            await self._refresh()
        raise KubeError(400, f"the API server has no kind {kind} in {api_version or 'any group'}")

    async def _refresh(self) -> None:
        # The core group and preferred versions come first, and so win a bare name such as Event.
        for root in ("/api", "/apis"):
            for group in (await self._connection.request("GET", root, accept=AGGREGATED))["items"]:
                for version in group["versions"]:
                    api_version = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
                    for entry in version.get("resources", []):
                        kind = entry["responseKind"]["kind"]
                        resource = Resource(kind, api_version, entry["resource"], entry["scope"] == "Namespaced")
                        self._known.setdefault((kind, None), resource)
                        self._known.setdefault((kind, api_version), resource)
