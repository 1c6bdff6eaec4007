"""Keeps each instance's tags as its class says, leaving other people's tags alone. No node ever waits for this."""

import json
from dataclasses import dataclass
from functools import partial

import structlog

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.events import EventRecorder
from activities.clients.linode.instances import InstanceClient
from activities.clients.linode.models import Instance, LkeCluster
from domain.apis import names
from domain.apis.nodeclaim import NodeClaim
from domain.apis.patches import annotations_patch
from domain.cloudprovider.machine import instance_id
from domain.cloudprovider.tags import instance_tags, retagged
from domain.state.cluster import Cluster
from domain.state.failures import Chore
from domain.validation.node_class import class_problem

log = structlog.get_logger()

# Bounds one round, so that a burst of new nodes does not hold up the statuses.
_MOST_A_ROUND = 25


@dataclass
class InstanceTagger:
    _kube: KubeClient
    _events: EventRecorder
    _instances: InstanceClient
    _lke: LkeCluster
    _failures: Failures

    async def tag_instances(self, cluster: Cluster) -> None:
        due = [
            (claim, wanted)
            for claim in cluster.node_claims
            if claim.registered and not claim.leaving and self._failures.is_due(claim, Chore.TAG)
            if (node_class := cluster.node_class(claim.spec.node_class_ref.name))
            and not class_problem(node_class, cluster)
            if (wanted := sorted(set(node_class.spec.tags))) != _last_applied(claim)
            or names.TAGGED not in claim.annotations
        ]
        for claim, wanted in due[:_MOST_A_ROUND]:
            if not await self._failures.attempt(claim, Chore.TAG, partial(self._tag, claim, wanted)):
                # If Linode is down, each further try would hold up the statuses for a whole timeout.
                failure = self._failures.of(claim, Chore.TAG)
                self._events.warning(claim, "TaggingFailed", failure.message if failure else "")
                return

    async def _tag(self, claim: NodeClaim, user_tags: list[str]) -> None:
        instances, number = self._instances, instance_id(claim.status.provider_id)
        instance = None if number is None else await instances.get(number)
        if instance and (own_tags := self._own_tags(instance, claim)):
            tags = retagged(instance.tags, [*own_tags, *user_tags], _last_applied(claim))
            if tags is not None:
                await instances.tag(instance.id, tags)
        applied = {names.TAGGED: "true", names.LAST_APPLIED_USER_TAGS: json.dumps(user_tags, separators=(",", ":"))}
        await self._kube.update(kinds.NODE_CLAIMS, claim, lambda current: annotations_patch(current, applied))

    def _own_tags(self, instance: Instance, claim: NodeClaim) -> list[str]:
        """Returns the tags that Tenon itself gives the instance, or none if that is not this cluster's."""
        instances, cluster = self._instances, self._lke
        if instances.is_ours(instance):
            return instances.ownership.descriptive_tags(claim)
        return instance_tags(claim, cluster.label) if cluster.id and instance.lke_cluster_id == cluster.id else []


def _last_applied(claim: NodeClaim) -> list[str]:
    try:
        tags = json.loads(claim.annotations.get(names.LAST_APPLIED_USER_TAGS, "[]"))
    except ValueError:
        return []
    return sorted(map(str, tags)) if isinstance(tags, list) else []
