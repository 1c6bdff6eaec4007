"""The `tenon/` annotations that people write: where each belongs, what it may hold, and what is wrong with others."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from domain.apis import names, pool_controls
from domain.apis.formatting import workloads_of
from domain.apis.launch_check import LAUNCH_CHECK
from domain.apis.meta import KubeObject
from domain.apis.names import BILLING, EXPIRY, MAKE_ROOM, MAX_HOURLY_PRICE, MOVE, SURGE_RECORD
from domain.apis.pod import Pod
from domain.state.cluster import Cluster
from domain.state.upgrades import AUTO

_PREFIX = "tenon/"
_LONGEST_SHOWN = 60
_ALSO_BELONGS_ON = {MOVE: "a pod template or ", names.PAUSED: "a NodeClaim or "}


@dataclass(frozen=True)
class Values:
    described: str
    allow: Callable[[str], object]


def _one_of(*values: str) -> Values:
    return Values(" or ".join(f'"{value}"' for value in values), values.__contains__)


_MOVES = _one_of("surge", "evict")
_ANYTHING = Values("any text", lambda _: True)

ON_POOLS: Mapping[str, Values] = {
    MOVE: _MOVES,
    EXPIRY: _one_of("graceful", "forceful"),
    MAKE_ROOM: _one_of("true", "false"),
    BILLING: _one_of("hourly"),
    names.UPGRADE: _one_of(AUTO),
    MAX_HOURLY_PRICE: Values('dollars, such as "1.50"', re.compile(r"[0-9]+(\.[0-9]+)?").fullmatch),
    # A value of these that cannot be read is reported in the pool's condition DisruptionHealthy.
    **{key: Values(described, _ANYTHING.allow) for key, described in pool_controls.VALID.items()},
    names.PAUSED: _ANYTHING,
}
ON_PODS: Mapping[str, Values] = {MOVE: _MOVES}
# A template's annotations are copied to each NodeClaim, where only this one means anything.
_ON_CLAIMS: Mapping[str, Values] = {names.PAUSED: _ANYTHING}
_ON_NODES: Mapping[str, Values] = {names.REPLACE: _one_of("true", "false")}
# What Tenon writes on claims and Nodes.
_RECORDS = frozenset(key for key in vars(names).values() if str(key).startswith(_PREFIX)) - {*ON_POOLS, *_ON_NODES}


@dataclass(frozen=True)
class Mistake:
    # One object, or the pods of a workload.
    on: tuple[KubeObject, ...]
    title: str
    message: str

    def __str__(self) -> str:
        return f"{self.title}: {self.message}."


def mistakes(cluster: Cluster) -> Iterator[Mistake]:
    for pool in cluster.node_pools:
        messages = (
            *_faults(pool.annotations, ON_POOLS, "a NodePool"),
            *_faults(pool.spec.template.metadata.annotations, _ON_CLAIMS, "a NodePool's template"),
        )
        yield from (Mistake((pool,), f"NodePool {pool.name}", message) for message in messages)
    for node_class in cluster.node_classes:
        for message in _faults(node_class.annotations, {}, f"a {names.NODE_CLASS_KIND}"):
            yield Mistake((node_class,), f"{names.NODE_CLASS_KIND} {node_class.name}", message)
    for daemon_set in cluster.daemon_sets:
        for message in _faults(daemon_set.spec.template.metadata.annotations, ON_PODS, "a pod"):
            yield Mistake((daemon_set,), f"DaemonSet {daemon_set.key}", message)
    for deployment in cluster.deployments:
        for message in _faults(deployment.annotations, {}, "a Deployment's own metadata"):
            yield Mistake((deployment,), f"Deployment {deployment.key}", message)
    yield from _on_pods(cluster)
    yield from _on_claims_and_nodes(cluster)


def _on_claims_and_nodes(cluster: Cluster) -> Iterator[Mistake]:
    """Yields the mistakes on claims and Nodes, except those copied there from a template or a claim."""
    for claim in cluster.node_claims:
        pool, node = cluster.node_pool(claim.pool_name), cluster.node_of(claim)
        copied = _RECORDS.union([LAUNCH_CHECK], pool.spec.template.metadata.annotations if pool else ())
        own = {key: text for key, text in claim.annotations.items() if key not in copied}
        for message in _faults(own, _ON_CLAIMS, "a NodeClaim"):
            yield Mistake((claim,), f"NodeClaim {claim.name}", message)
        if node:
            added = {key: text for key, text in node.annotations.items() if key not in copied and key not in own}
            yield from (
                Mistake((node,), f"Node {node.name}", message) for message in _faults(added, _ON_NODES, "a Node")
            )


def _on_pods(cluster: Cluster) -> Iterator[Mistake]:
    found: dict[tuple[str, str, str], list[Pod]] = {}
    for pod in cluster.pods:
        if _ours(pod.annotations) and pod.active and not pod.belongs_to_node:
            for message in _faults(pod.annotations, ON_PODS, "a pod"):
                found.setdefault((pod.namespace, (pod.controller or pod).name, message), []).append(pod)
    for (_, _, message), pods in sorted(found.items(), key=lambda item: item[0]):
        title = workloads_of(pods)
        yield Mistake(tuple(pods), title[0].upper() + title[1:], message)


def _ours(annotations: Mapping[str, str]) -> list[str]:
    return [key for key in annotations if key.startswith(_PREFIX) and key != SURGE_RECORD]


def _faults(annotations: Mapping[str, str], valid: Mapping[str, Values], place: str) -> Iterator[str]:
    for key in sorted(_ours(annotations)):
        if key in valid:
            if not valid[key].allow(annotations[key]):
                yield f"{key} must be {valid[key].described}, not {annotations[key][:_LONGEST_SHOWN]!r}"
        elif key in ON_POOLS:
            home = _ALSO_BELONGS_ON.get(key, "")
            yield f"{key} does nothing on {place}; it belongs on {home}a NodePool's own metadata"
        else:
            listed = ", ".join(f"{each} ({values.described})" for each, values in valid.items())
            yield f"{key} is not an annotation that Tenon knows; {place} takes {listed or 'none'}"
