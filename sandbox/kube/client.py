"""Reads, writes and watches objects by the name of their kind."""

import asyncio
import builtins
from collections.abc import AsyncIterator
from pathlib import Path

from sandbox.kube.connection import JSON, RETRY_SECONDS, Connection, KubeError, Object
from sandbox.kube.discovery import Discovery

METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Kube(Connection):
    """No namespace means `default` for one object, and every namespace for a list or a watch."""

    def __init__(self, *, authority: Path, token: str) -> None:
        super().__init__(authority=authority, token=token)
        self._discovery = Discovery(self)

    async def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        resource = await self._discovery.find(kind)
        try:
            return await self.request("GET", resource.item(name, namespace))
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    async def list(
        self,
        kind: str,
        namespace: str | None = None,
        labels: str | None = None,
        fields: str | None = None,
        *,
        metadata_only: bool = False,
    ) -> builtins.list[Object]:
        items, _ = await self._list(
            kind, namespace, _selectors(labels, fields), METADATA_ONLY if metadata_only else JSON
        )
        return items

    async def create(self, obj: Object) -> Object:
        resource = await self._discovery.find(obj["kind"], obj.get("apiVersion"))
        path = resource.collection(obj["metadata"].get("namespace") or "default")
        body = {"apiVersion": resource.api_version, **obj}
        return await self.request("POST", path, body, params={"fieldValidation": "Strict"})

    async def apply(self, obj: Object) -> Object:
        """Creates or updates by server-side apply, taking over any field that it names."""
        resource = await self._discovery.find(obj["kind"], obj.get("apiVersion"))
        return await self.request(
            "PATCH",
            resource.item(obj["metadata"]["name"], obj["metadata"].get("namespace")),
            {"apiVersion": resource.api_version, **obj},
            params={"fieldManager": "tenon-sandbox", "force": "true"},
            content_type="application/apply-patch+yaml",
        )

    async def patch(
        self,
        kind: str,
        name: str,
        merge_patch: Object,
        namespace: str | None = None,
        subresource: str | None = None,
        *,
        strategic: bool = False,
    ) -> Object:
        """A strategic patch merges lists such as conditions by their key, where a plain one replaces them."""
        path = (await self._discovery.find(kind)).item(name, namespace) + (f"/{subresource}" if subresource else "")
        content_type = "application/strategic-merge-patch+json" if strategic else "application/merge-patch+json"
        return await self.request("PATCH", path, merge_patch, content_type=content_type)

    async def delete(
        self,
        kind: str,
        name: str,
        namespace: str | None = None,
        *,
        grace_seconds: int | None = None,
        uid: str | None = None,
    ) -> None:
        """Asks for deletion and does not wait for it. An object that is already gone is no error."""
        path = (await self._discovery.find(kind)).item(name, namespace)
        options = {
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace_seconds,
            "preconditions": {"uid": uid},
        }
        try:
            await self.request("DELETE", path, options)
        except KubeError as error:
            if error.status != 404 and not (uid and error.status == 409):
                raise

    async def watch(
        self, kind: str, namespace: str | None = None, labels: str | None = None, fields: str | None = None
    ) -> AsyncIterator[tuple[str, Object]]:
        """Yields what exists as ADDED, then every change, through closed connections and outages.

        A deletion that was missed during an outage is reported with only the object's name, namespace and UID.
        """
        selectors = _selectors(labels, fields)
        known: dict[str, Object] = {}
        while True:
            try:
                items, version = await self._list(kind, namespace, selectors, JSON)
                for uid in known.keys() - {item["metadata"]["uid"] for item in items}:
                    yield "DELETED", known.pop(uid)
                while items:
                    item = items.pop(0)
                    yield _note(known, "MODIFIED" if item["metadata"]["uid"] in known else "ADDED", item)
                async for change, item in self._changes(kind, namespace, selectors, version):
                    yield _note(known, change, item)
            except KubeError as error:
                if error.status != 410 and not error.is_passing:
                    raise
                await asyncio.sleep(RETRY_SECONDS)

    async def _changes(
        self, kind: str, namespace: str | None, selectors: dict[str, str], version: str
    ) -> AsyncIterator[tuple[str, Object]]:
        path = (await self._discovery.find(kind)).collection(namespace)
        # The server ends watches during bursts; resuming from the last version loses nothing.
        while True:
            params = {**selectors, "watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
            async for event in self.stream(path, params):
                item = event["object"]
                if event["type"] == "ERROR":
                    raise KubeError(item.get("code", 500), item.get("message", ""))
                version = item["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    yield event["type"], item

    async def _list(
        self, kind: str, namespace: str | None, selectors: dict[str, str], accept: str
    ) -> tuple[builtins.list[Object], str]:
        resource = await self._discovery.find(kind)
        reply = await self.request("GET", resource.collection(namespace), params=selectors, accept=accept)
        items = [{**item, "apiVersion": resource.api_version, "kind": kind} for item in reply["items"] or []]
        return items, reply["metadata"]["resourceVersion"]


def _selectors(labels: str | None, fields: str | None) -> dict[str, str]:
    return {name: value for name, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}


def _note(known: dict[str, Object], change: str, item: Object) -> tuple[str, Object]:
    metadata = item["metadata"]
    if change == "DELETED":
        known.pop(metadata["uid"], None)
    else:
        identity = {key: metadata[key] for key in ("name", "namespace", "uid") if key in metadata}
        known[metadata["uid"]] = {"kind": item["kind"], "metadata": identity}
    return change, item
