"""Removes from Kubernetes whatever was added since the sandbox started, much faster than a restart would."""

import asyncio
from collections.abc import Iterable

from sandbox.errors import SandboxError
from sandbox.kube import Kube, KubeError, Object
from sandbox.tasks import together

# In rounds, so that nothing is deleted while the object that would make it again still exists.
ROUNDS = (
    (
        "ValidatingAdmissionPolicyBinding",
        "ValidatingAdmissionPolicy",
        "ValidatingWebhookConfiguration",
        "MutatingWebhookConfiguration",
        "Namespace",
        "CronJob",
        "Deployment",
        "HorizontalPodAutoscaler",
    ),
    ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node", "Service"),
    (
        "Pod",
        "PodDisruptionBudget",
        "PersistentVolumeClaim",
        "PersistentVolume",
        "StorageClass",
        "VolumeAttachment",
        "CSINode",
        "CSIDriver",
        "Lease",
        "ConfigMap",
        "Secret",
        "ServiceAccount",
        "Role",
        "RoleBinding",
        "ClusterRole",
        "ClusterRoleBinding",
        "PriorityClass",
        "RuntimeClass",
        "ResourceQuota",
        "LimitRange",
        "NetworkPolicy",
        "CustomResourceDefinition",
    ),
)
DRA_KINDS = ("ResourceClaim", "ResourceClaimTemplate", "ResourceSlice", "DeviceClass")
# The control plane makes these by itself, some of them a while after it has started.
SELF_MADE = {
    ("ServiceAccount", "default"),
    ("Service", "kubernetes"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("ConfigMap", "extension-apiserver-authentication"),
    ("ConfigMap", "kube-apiserver-legacy-service-account-token-tracking"),
}
BUILT_IN_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
API_SERVER_LEASE = "apiserver.kubernetes.io/identity"
MOST_PASSES = 500
PAUSE_SECONDS = 0.02
BATCH = 48


class Sweeper:
    def __init__(self, kube: Kube, custom_kinds: Iterable[str], *, dra: bool) -> None:
        self._kube = kube
        self._rounds = ((*ROUNDS[0], *custom_kinds), ROUNDS[1], (*ROUNDS[2], *(DRA_KINDS if dra else ())))
        self._kept: set[str] = set()

    async def keep_what_exists(self) -> None:
        found = await self._strays(kind for kinds in self._rounds for kind in kinds)
        self._kept = {obj["metadata"]["uid"] for obj in found}

    async def sweep(self) -> None:
        unclean = {kind for kinds in self._rounds for kind in kinds}
        for _ in range(MOST_PASSES):
            found = await self._remove_all(unclean)
            if not found:
                await self._free_volumes()
                return await self._delete_events()
            # A controller may make one more of these before it sees that their owner is gone.
            unclean = found | {"ReplicaSet", "Pod"}
            await asyncio.sleep(PAUSE_SECONDS)
        raise SandboxError(f"Objects of kind {', '.join(sorted(found))} keep coming back: stop what makes them.")

    async def _remove_all(self, unclean: set[str]) -> set[str]:
        """Returns the kinds of which any object was found."""
        found = []
        for kinds in self._rounds:
            strays = await self._strays(kind for kind in kinds if kind in unclean)
            # In batches, because a request's time limit also runs while it waits for a connection.
            for start in range(0, len(strays), BATCH):
                await together(*map(self._remove, strays[start : start + BATCH]))
            found += strays
        await together(*(self._finalize(obj) for obj in found if obj["kind"] == "Namespace"))
        return {obj["kind"] for obj in found}

    async def _free_volumes(self) -> None:
        """The spare volumes are kept, and one that was claimed stays so until it is told otherwise."""
        for volume in await self._kube.list("PersistentVolume"):
            if "claimRef" in volume["spec"]:
                await self._kube.patch("PersistentVolume", volume["metadata"]["name"], {"spec": {"claimRef": None}})

    async def _delete_events(self) -> None:
        events = await self._kube.list("Event", metadata_only=True)
        for namespace in {event["metadata"]["namespace"] for event in events}:
            await self._kube.request("DELETE", f"/api/v1/namespaces/{namespace}/events")

    async def _strays(self, kinds: Iterable[str]) -> list[Object]:
        listings = await asyncio.gather(*(self._kube.list(kind, metadata_only=True) for kind in kinds))
        return [obj for listing in listings for obj in listing if not self._is_kept(obj)]

    def _is_kept(self, obj: Object) -> bool:
        metadata = obj["metadata"]
        return (
            metadata["uid"] in self._kept
            or ((obj["kind"], metadata["name"]) in SELF_MADE and metadata["namespace"] in BUILT_IN_NAMESPACES)
            or API_SERVER_LEASE in metadata.get("labels", {})
        )

    async def _remove(self, obj: Object) -> None:
        kind, metadata = obj["kind"], obj["metadata"]
        name, namespace = metadata["name"], metadata.get("namespace")
        try:
            await self._kube.delete(kind, name, namespace, grace_seconds=0)
            # A CRD's finalizer is what deletes its objects.
            if metadata.get("finalizers") and kind != "CustomResourceDefinition":
                await self._kube.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
        except KubeError as error:
            if error.status not in (404, 409):
                raise

    async def _finalize(self, namespace: Object) -> None:
        # The namespace controller would do this too, but only after five seconds.
        name = namespace["metadata"]["name"]
        body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}, "spec": {"finalizers": []}}
        try:
            await self._kube.request("PUT", f"/api/v1/namespaces/{name}/finalize", body)
        except KubeError as error:
            if error.status not in (404, 409):
                raise
