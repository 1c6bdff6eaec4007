"""What the worker must be allowed in Kubernetes, and whether the caller is."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pydantic import Field

from activities.clients.kube import kinds
from activities.clients.kube.bootstrap import CLUSTER_INFO
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from domain.apis.formatting import some_of
from domain.apis.meta import Json, KubeObject
from domain.cloudprovider import bootstrap
from domain.state.gates import CAPACITY_BUFFER, NODE_OVERLAY
from domain.state.learned import STATE_NAME
from domain.state.leases import LEADER_LEASE
from domain.state.options import WORKER_CONFIG_NAME
from worker.cli.doctor.findings import Finding, Role, failed, ok


@dataclass(frozen=True)
class Permission:
    verb: str
    group: str
    resource: str
    subresource: str = ""
    # Empty for every namespace, and for every name.
    namespace: str = ""
    name: str = ""

    @property
    def target(self) -> str:
        resource = ".".join(filter(None, (self.resource, self.group)))
        path = "/".join(filter(None, (resource, self.subresource, self.name)))
        return f"{path} in {self.namespace}" if self.namespace else path


class _Review(KubeObject):
    status: Json = Field(default_factory=dict)


_ACCESS = kinds.Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", _Review)
_IDENTITY = kinds.Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", _Review)


def needed_permissions(settings: Role, kube: KubeClient) -> list[Permission]:
    namespace = settings.system_namespace
    cache = ClusterCache(kube, namespace, settings.gates)
    needed = [
        each
        for informer in cache.informers
        if informer is not cache.state_map
        for each in _may("list watch", informer.kind)
    ]
    needed += _may("list watch", kinds.CONFIG_MAPS, namespace=namespace, name=STATE_NAME)
    if settings.karpenter_mode == "instance":
        info_namespace, _, name = CLUSTER_INFO.partition("/")
        needed += _may("get", kinds.CONFIG_MAPS, namespace=info_namespace, name=name)
    return needed if settings.observe_only else [*needed, *_to_act(settings)]


async def check_permissions(settings: Role, kube: KubeClient) -> list[Finding]:
    needed = needed_permissions(settings, kube)
    identity = await kube.create(_IDENTITY, {"metadata": {}})
    user = identity.status.get("userInfo", {}).get("username", "") if identity else "this user"
    verdicts = await asyncio.gather(*(_is_allowed(kube, each) for each in needed))
    lacking = [each for each, allowed in zip(needed, verdicts, strict=True) if not allowed]
    if not lacking:
        return [ok(f"{user} has all {len(needed)} permissions that a worker needs")]
    by_target = groupby(sorted(lacking, key=lambda each: each.target), key=lambda each: each.target)
    phrases = [f"{', '.join(each.verb for each in group)} {target}" for target, group in by_target]
    fix = "grant those. The chart does, if its values name the same gates and mode as the worker's settings"
    return [failed(f"{user} may not {some_of(phrases, 12, '; ')}", fix)]


def _to_act(settings: Role) -> Iterator[Permission]:
    namespace = settings.system_namespace
    yield from _may("list watch", kinds.LEASES, name=settings.leader_election_name)
    yield from _may("get patch", kinds.LEASES, namespace=namespace, name=LEADER_LEASE)
    yield from _may("create", kinds.LEASES, namespace=namespace)
    yield from _may("get create patch delete", kinds.NODE_CLAIMS)
    yield from _may("get patch delete", kinds.NODES)
    yield from _may("get patch delete", kinds.PODS)
    yield from _may("create", kinds.PODS, subresource="eviction")
    yield from _may("get", kinds.REPLICA_SETS)
    yield from _may("create", kinds.EVENTS)
    for configuration in (kinds.NODE_POOLS, kinds.NODE_CLASSES):
        yield from _may("get patch", configuration)
    for with_status in (kinds.NODE_CLAIMS, kinds.NODE_POOLS, kinds.NODE_CLASSES, kinds.PODS):
        yield from _may("patch", with_status, subresource="status")
    if NODE_OVERLAY in settings.gates:
        yield from _may("patch", kinds.OVERLAYS, subresource="status")
    if CAPACITY_BUFFER in settings.gates:
        yield from _may("patch", kinds.BUFFERS, subresource="status")
    if settings.karpenter_mode == "instance":
        yield from _may("create delete", kinds.SECRETS, namespace=bootstrap.NAMESPACE)
    yield from _may("create", kinds.CONFIG_MAPS, namespace=namespace)
    for name in (STATE_NAME, WORKER_CONFIG_NAME):
        yield from _may("get patch", kinds.CONFIG_MAPS, namespace=namespace, name=name)


def _may(verbs: str, kind: kinds.Kind[Any], **scope: str) -> list[Permission]:
    return [Permission(verb, kind.api_version.rpartition("/")[0], kind.plural, **scope) for verb in verbs.split()]


async def _is_allowed(kube: KubeClient, permission: Permission) -> bool:
    review = await kube.create(_ACCESS, {"metadata": {}, "spec": {"resourceAttributes": vars(permission)}})
    return review is not None and bool(review.status.get("allowed"))
