"""What Tenon remembers outside Temporal: the data of the ConfigMap `tenon-state`, one JSON value a key."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import chain

from pydantic import Field

from domain.apis.core import ConfigMap
from domain.apis.launch_check import is_launch_check
from domain.apis.meta import Time, WireModel
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import Kubelet
from domain.apis.nodepool import NodePool
from domain.apis.pause import Pause, PauseRequest, annotated_pauses, apply_requests
from domain.apis.records import Event
from domain.apis.sleep_record import SleepRecord
from domain.apis.upgrade_stop import UpgradeStop
from domain.cloudprovider.capacity import Observation, observe, predicted_capacity
from domain.cloudprovider.instance_types import Catalog
from domain.state.breakers import FAILURES_IN_A_ROW, PoolHealth, Streak, revision_of
from domain.state.cluster import Cluster
from domain.state.failures import Chore, Failure, subject_of
from domain.state.late_labels import expected_labels, observe_labels, selected_keys
from domain.state.upgrades import has_ended, is_in_force

STATE_NAME = "tenon-state"
_MOST_ABANDONED = 200
_MOST_UNRECORDED = 200
# How long after an avoidance has ended its failures still count towards the next one.
_FAILURES_REMEMBERED = timedelta(days=1)
_MOST_DOUBLINGS = 4


class Avoidance(WireModel):
    plan: str
    # Empty for every pool, as when the plan is sold out.
    node_pool: str = ""
    until: Time
    reason: str = ""
    # The machines of this type that were bought in vain since one last worked, and when the last of them failed.
    failures: int = 0
    failed_at: Time | None = None
    # From this time until `until`, it is bought for pods that nothing else can hold. Unset, it is not bought at all.
    unavailable_until: Time | None = None

    def applies_to(self, pool_name: str) -> bool:
        return self.node_pool in ("", pool_name)

    def after(self, last: "Avoidance", now: datetime, bought_at: datetime | None) -> "Avoidance":
        """Returns this avoidance as the successor of another: twice as long for each failure before it."""
        if not self.failures:
            kept = {"until": max(self.until, last.until), "unavailable_until": self.until}
            return last.model_copy(update={**kept, "reason": self.reason}) if last.failures else self
        if last.failed_at and bought_at and bought_at < last.failed_at:
            # Machines that were bought together and fail together are one incident.
            return last
        until = now + (self.until - now) * 2 ** min(last.failures, _MOST_DOUBLINGS)
        return self.model_copy(update={"until": until, "failures": last.failures + 1})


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
    # By NodePool with `tenon/max-disruptions`, and then by claim: when its drain began.
    disruptions: Mapping[str, Mapping[str, Time]] = Field(default_factory=dict)
    sleep: Mapping[str, SleepRecord] = Field(default_factory=dict)
    # The pauses by annotation that the history knows of, and the events that have yet to reach it.
    annotated_pauses: tuple[Pause, ...] = ()
    unrecorded: tuple[Event, ...] = ()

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

    def avoiding(self, avoidance: Avoidance, now: datetime, bought_at: datetime | None = None) -> "State":
        known = {
            (each.plan, each.node_pool): each
            for each in self.avoided
            if now < each.until + (_FAILURES_REMEMBERED if each.failures else timedelta(0))
        }
        last = known.pop((avoidance.plan, avoidance.node_pool), None)
        new = avoidance.after(last, now, bought_at) if last else avoidance
        return self.model_copy(update={"avoided": (*known.values(), new)})

    def after_working_node(self, claim: NodeClaim) -> "State":
        """Forgets the failures of the claim's instance type."""
        avoided = tuple(
            each
            for each in self.avoided
            if not (each.failures and each.plan == claim.instance_type and each.applies_to(claim.pool_name))
        )
        return self.model_copy(update={"avoided": avoided})

    def abandoning(self, claim: Abandoned) -> "State":
        others = (each for each in self.abandoned if each.key != claim.key)
        return self.model_copy(update={"abandoned": (*others, claim)[-_MOST_ABANDONED:]})

    def with_unrecorded(self, events: Iterable[Event]) -> "State":
        return self.model_copy(update={"unrecorded": (*self.unrecorded, *events)[-_MOST_UNRECORDED:]})

    def without_unrecorded(self, events: Sequence[Event]) -> "State":
        return self.model_copy(update={"unrecorded": tuple(each for each in self.unrecorded if each not in events)})

    def health_of(self, pool: NodePool, cluster: Cluster) -> PoolHealth:
        revision = revision_of(pool, cluster.node_class(pool.class_name))
        known = self.pool_health.get(pool.name)
        if known and known.revision == revision:
            return known
        return PoolHealth(revision=revision, wasted=known.wasted if known else ())

    def workload_streaks(self, cluster: Cluster) -> dict[str, Streak]:
        """Returns, by planned-pod key, the machines that all pools together have bought in vain."""
        streaks = defaultdict(list)
        for pool in cluster.node_pools:
            for key, streak in self.health_of(pool, cluster).workloads.items():
                streaks[key].append(streak)
        return {key: Streak.joined(each) for key, each in streaks.items()}

    def launch_stops(self, pool: NodePool, cluster: Cluster) -> dict[str, str]:
        """Returns the pool's stops, unless its nodes work and the failed ones were all for stopped workloads."""
        health = self.health_of(pool, cluster)
        stops = health.launch_stops(cluster.now)
        if "" in stops and _serves_pods(pool, cluster):
            stopped = (each.failed for each in health.workloads.values() if len(each.failed) >= FAILURES_IN_A_ROW)
            if set(health.initializations[""].failed) <= set(chain(*stopped)):
                del stops[""]
        return stops

    def _upgrade_stops(self, cluster: Cluster) -> dict[str, UpgradeStop]:
        stops = ((pool, self.health_of(pool, cluster).upgrade) for pool in cluster.node_pools)
        return {pool.name: stop for pool, stop in stops if stop and is_in_force(stop, pool, cluster)}

    def observing(self, cluster: Cluster) -> "State":
        """Returns the state with what the cluster's nodes show of their capacity, late labels and versions."""
        nodes, keys = defaultdict(list), selected_keys(cluster.daemon_sets)
        for claim in cluster.node_claims if keys else ():
            # The taints of a launch check keep off the DaemonSets that would label its node.
            if claim.instance_type and not is_launch_check(claim) and (node := cluster.node_of(claim)):
                nodes[claim.pool_name].append((claim, node))
        healths = dict(self.pool_health)
        for pool in cluster.node_pools:
            health = self.health_of(pool, cluster)
            if health.upgrade and has_ended(health.upgrade, pool, cluster):
                health = healths[pool.name] = health.with_upgrade(None)
            labels = observe_labels(health.late_labels, nodes[pool.name], keys, cluster.now)
            if labels != health.late_labels:
                healths[pool.name] = health.model_copy(update={"late_labels": labels})
        return self.model_copy(update={"observed": observe(self.observed, cluster.nodes), "pool_health": healths})

    def with_health(self, pool_name: str, health: PoolHealth) -> "State":
        return self.model_copy(update={"pool_health": {**self.pool_health, pool_name: health}})

    def after_pause_requests(self, requests: Sequence[PauseRequest], now: datetime) -> "State":
        pauses, heeded = apply_requests(self.pauses, requests, now)
        # Resuming a NodePool by name is also how a person says that its launches and replacements may be tried again.
        resumed = {each.node_pool for each in heeded}
        health = {
            name: each.with_breakers_closed() if name in resumed else each for name, each in self.pool_health.items()
        }
        return self.model_copy(update={"pool_health": health, "pauses": pauses})

    def all_pauses(self, cluster: Cluster) -> tuple[Pause, ...]:
        return self.pauses_in_force(cluster.node_pools, cluster.node_claims, cluster.now)

    def pauses_in_force(
        self, pools: Iterable[NodePool], claims: Iterable[NodeClaim], now: datetime
    ) -> tuple[Pause, ...]:
        return tuple(pause for pause in (*self.pauses, *annotated_pauses(pools, claims)) if pause.active(now))

    def learned_catalog(self, cluster: Cluster) -> Catalog:
        """The cluster's catalogue with what real nodes have shown, and without what is avoided or stopped."""
        # Nodes that registered a moment ago count too, before anything has stored their figures.
        seen, now, pools = self.observing(cluster), cluster.now, cluster.node_pools
        avoided = {(each.node_pool, each.plan) for each in self.avoided if now < (each.unavailable_until or each.until)}
        stops = frozenset((pool.name, resource) for pool in pools for resource in self.launch_stops(pool, cluster))
        return replace(
            cluster.catalog,
            unavailable=cluster.catalog.unavailable.union(avoided, self._stopped_types(stops, cluster.catalog)),
            observed=seen.observed,
            undelivered=stops,
            upgrade_stops=self._upgrade_stops(cluster),
            failures={(pool.name, name): n for pool in pools for name, n in self._failures(pool, cluster).items()},
            late_labels={
                (pool.name, name): labels
                for pool in pools
                for name, labels in expected_labels(seen.health_of(pool, cluster).late_labels).items()
            },
        )

    def _failures(self, pool: NodePool, cluster: Cluster) -> Counter[str]:
        """Returns the failures that count against each instance type of a pool. The empty name stands for all."""
        streak = self.health_of(pool, cluster).initializations.get("", Streak())
        # A stop may outlast the avoidances, and its retry should still go to a type that has not failed.
        retrying = cluster.now < (streak.retrying_until or cluster.now)
        failures = Counter[str]()
        for each in self.avoided:
            if each.failures and each.applies_to(pool.name) and (retrying or cluster.now < each.until):
                failures[each.plan] += each.failures
        refused = any((each.subject, each.step) == (subject_of(pool), Chore.CREATE) for each in self.failures)
        if refused or (failures and len(streak.failed) >= FAILURES_IN_A_ROW - 1):
            # The last try, and a pod whose NodeClaims Kubernetes refuses, go to another pool if there is one.
            failures[""] = 1
        return failures

    def _stopped_types(self, stops: Iterable[tuple[str, str]], catalog: Catalog) -> Iterator[tuple[str, str]]:
        for pool_name, resource in stops:
            failed = [each for each in self.avoided if each.failures and each.applies_to(pool_name)]
            if not resource and len(failed) == 1 and failed[0].failures >= FAILURES_IN_A_ROW:
                # Its pods allowed no other instance type, so nothing speaks against the pool's others.
                yield pool_name, failed[0].plan
                continue
            # Not just the plan that failed: the next dearer one would fail the same way, and so on up the catalogue.
            for linode_type in catalog.linode_types:
                if not resource or resource in predicted_capacity(linode_type, Kubelet(), 0):
                    yield pool_name, linode_type.id


def _serves_pods(pool: NodePool, cluster: Cluster) -> bool:
    nodes = (
        claim.status.node_name for claim in cluster.node_claims if claim.pool_name == pool.name and claim.initialized
    )
    return any(pod.reschedulable for name in nodes for pod in cluster.pods_on(name))
