"""The labels that LKE and others add to a node after it boots, learned from real nodes. DaemonSets may select them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from domain.apis import names
from domain.apis.core import Node
from domain.apis.meta import Time, WireModel
from domain.apis.nodeclaim import INITIALIZED, NodeClaim
from domain.apis.requirements import canonical_key
from domain.apis.workloads import DaemonSet

# How long after its initialization a node may still get labels, and DaemonSet pods that preempt others.
_SETTLING = timedelta(minutes=5)
# An instance type that its DaemonSets seem to fill is not bought, so no node of it would ever correct the record.
_REMEMBERED = timedelta(days=7)
# The next node will have these too, but with a value that no selector can name yet.
_PER_MACHINE = (names.LKE_POOL_ID, "node.k8s.linode.com/host-uuid")
_NEW_VALUE = "(new node)"
_NOT_LEARNED = names.INSTANCE_TYPE_LABELS | {
    names.HOSTNAME,
    names.NODE_POOL,
    names.REGISTERED,
    names.INITIALIZED,
    names.EXCLUDE_FROM_LOAD_BALANCERS,
}


class LateLabels(WireModel):
    labels: Mapping[str, str]
    # When the node that showed them was bought. An older node does not overrule it.
    bought_at: Time

    @property
    def forgotten_at(self) -> datetime:
        return self.bought_at + _REMEMBERED


def settles_at(claim: NodeClaim) -> datetime | None:
    initialized = claim.status.true_since(INITIALIZED)
    return initialized + _SETTLING if initialized else None


def is_settled(claim: NodeClaim, now: datetime) -> bool:
    return claim.initialized and (settles_at(claim) or now) <= now


def selected_keys(daemon_sets: Iterable[DaemonSet]) -> list[str]:
    """Returns the labels worth learning. A node may have hundreds of others."""
    keys: set[str] = set()
    for spec in (each.spec.template.spec for each in daemon_sets):
        required = spec.affinity.node_affinity.required
        terms = required.node_selector_terms if required else ()
        keys.update(spec.node_selector, (each.key for term in terms for each in term.match_expressions))
    return sorted(key for key in keys if canonical_key(key) not in _NOT_LEARNED)


def observe_labels(
    known: Mapping[str, LateLabels], nodes: Sequence[tuple[NodeClaim, Node]], keys: Collection[str], now: datetime
) -> dict[str, LateLabels]:
    """Returns one pool's late labels by instance type: those of its newest settled node, and any that others add."""
    learned = {name: each for name, each in known.items() if now < each.forgotten_at}
    oldest_first = sorted(nodes, key=lambda each: each[0].metadata.creation_timestamp or now)
    settled = {claim.instance_type: (claim, node) for claim, node in oldest_first if is_settled(claim, now)}
    for claim, node in (*settled.values(), *(each for each in oldest_first if not is_settled(each[0], now))):
        before, bought_at = learned.get(claim.instance_type), claim.metadata.creation_timestamp or now
        labels = _late_labels(claim, node, keys)
        if not is_settled(claim, now):
            # It may have more to come, so what it lacks says nothing.
            labels = {**(before.labels if before else _common(learned)), **labels}
        elif before and bought_at < before.bought_at:
            continue
        if before is None or labels != before.labels:
            learned[claim.instance_type] = LateLabels(labels=labels, bought_at=bought_at)
    return learned


def expected_labels(learned: Mapping[str, LateLabels]) -> dict[str, Mapping[str, str]]:
    """Returns the labels by instance type. The empty name stands for the types that have not been seen."""
    return {name: each.labels for name, each in learned.items()} | {"": _common(learned)}


def _common(learned: Mapping[str, LateLabels]) -> dict[str, str]:
    seen = [set(each.labels.items()) for each in learned.values()]
    return dict(sorted(set.intersection(*seen))) if seen else {}


def _late_labels(claim: NodeClaim, node: Node, keys: Collection[str]) -> dict[str, str]:
    late = (key for key in keys if key in node.labels and key not in claim.labels)
    return {key: _NEW_VALUE if key in _PER_MACHINE else node.labels[key] for key in late}
