"""What Tenon remembers outside Temporal: the data of the ConfigMap `tenon-state`, one JSON value a key."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from pydantic import Field

from domain.apis.core import ConfigMap
from domain.apis.meta import Time, WireModel
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import Kubelet
from domain.apis.nodepool import NodePool
from domain.apis.pause import Pause, PauseRequest, after_requests, annotated_pauses
from domain.cloudprovider.capacity import Observation, observe, predicted_capacity
from domain.cloudprovider.instance_types import Catalog
from domain.state.breakers import PoolHealth, revision_of
from domain.state.cluster import Cluster
from domain.state.failures import Failure

STATE_NAME = "tenon-state"
_MOST_ABANDONED = 200


class Avoidance(WireModel):
    plan: str
    # Empty for every pool, as when the plan is sold out.
    node_pool: str = ""
    until: Time
    reason: str = ""


class Abandoned(WireModel):
    """A claim that no longer exists, and whose create call had no clear reply."""

    # As in its machines' tags.
    key: str
    claim: str
    node_pool: str = ""


class State(WireModel):
    pauses: tuple[Pause, ...] = ()
    avoided: tuple[Avoidance, ...] = ()
    observed: Mapping[str, Observation] = Field(default_factory=dict)
    pool_health: Mapping[str, PoolHealth] = Field(default_factory=dict)
    duplicates_removed: int = 0
    abandoned: tuple[Abandoned, ...] = ()
    failures: tuple[Failure, ...] = ()

    @classmethod
    def from_config_map(cls, config_map: ConfigMap | None) -> "State":
        """Reads the state. An unreadable key is learned afresh, except `pauses`, which then pauses the cluster."""
        readable: dict[str, object] = {}
        for key, text in (config_map.data if config_map else {}).items():
            try:
                value = json.loads(text)
                cls.model_validate({key: value})
                readable[key] = value
            except ValueError:
                if key == "pauses":
                    readable[key] = [Pause(not_understood=f"the key pauses of ConfigMap {STATE_NAME}")]
        return cls.model_validate(readable)

    def changed_data(self, before: "State") -> dict[str, str]:
        old = before.to_wire()
        return {key: json.dumps(value) for key, value in self.to_wire().items() if value != old[key]}

    def avoiding(self, avoidance: Avoidance, now: datetime) -> "State":
        scope = avoidance.plan, avoidance.node_pool
        others = (each for each in self.avoided if now < each.until and (each.plan, each.node_pool) != scope)
        return self.model_copy(update={"avoided": (*others, avoidance)})

    def abandoning(self, claim: Abandoned) -> "State":
        others = (each for each in self.abandoned if each.key != claim.key)
        return self.model_copy(update={"abandoned": (*others, claim)[-_MOST_ABANDONED:]})

    def health_of(self, pool: NodePool, cluster: Cluster) -> PoolHealth:
        revision = revision_of(pool, cluster.node_class(pool.class_name))
        known = self.pool_health.get(pool.name)
        return known if known and known.revision == revision else PoolHealth(revision=revision)

    def with_health(self, pool_name: str, health: PoolHealth) -> "State":
        return self.model_copy(update={"pool_health": {**self.pool_health, pool_name: health}})

    def after_pause_requests(self, requests: Sequence[PauseRequest], now: datetime) -> "State":
        # Resuming a NodePool by name is also how a person says that its launches and replacements may be tried again.
        resumed = {each.pause.node_pool for each in requests if each.resume and not each.pause.not_understood}
        health = {
            name: each.with_breakers_closed() if name in resumed else each for name, each in self.pool_health.items()
        }
        return self.model_copy(update={"pool_health": health, "pauses": after_requests(self.pauses, requests, now)})

    def all_pauses(self, cluster: Cluster) -> tuple[Pause, ...]:
        return self.pauses_in_force(cluster.node_pools, cluster.node_claims, cluster.now)

    def pauses_in_force(
        self, pools: Iterable[NodePool], claims: Iterable[NodeClaim], now: datetime
    ) -> tuple[Pause, ...]:
        return tuple(pause for pause in (*self.pauses, *annotated_pauses(pools, claims)) if pause.active(now))

    def learned_catalog(self, cluster: Cluster) -> Catalog:
        """The cluster's catalogue with the observed capacities, and without what is avoided or stopped."""
        avoided = {(each.node_pool, each.plan) for each in self.avoided if cluster.now < each.until}
        return replace(
            cluster.catalog,
            unavailable=cluster.catalog.unavailable.union(avoided, self._stopped_types(cluster)),
            # Nodes that registered a moment ago count too, before anything has stored their figures.
            observed=observe(self.observed, cluster.nodes),
            undelivered=frozenset(
                (pool.name, resource)
                for pool in cluster.node_pools
                for resource in self.health_of(pool, cluster).launch_stops(cluster.now)
            ),
        )

    def _stopped_types(self, cluster: Cluster) -> Iterable[tuple[str, str]]:
        # Not just the plan that failed: the next dearer one would fail the same way, and so on up the catalogue.
        return (
            (pool.name, linode_type.id)
            for pool in cluster.node_pools
            for resource in self.health_of(pool, cluster).launch_stops(cluster.now)
            for linode_type in cluster.catalog.linode_types
            if not resource or resource in predicted_capacity(linode_type, Kubelet(), 0)
        )
