"""Writes the NodeClaim for a launch, with a record of the pods that it is bought for."""

from collections import Counter

from domain.apis import names
from domain.apis.meta import Expression, Json
from domain.apis.planned_pods import PlannedPods, planned_pods, planned_pods_annotation
from domain.apis.quantity import format_resources
from domain.apis.requirements import canonical_key
from domain.cloudprovider.capacity import CLAIMED_GPUS, NVIDIA_DRIVER
from domain.scheduling.capacity_buffers import buffer_key
from domain.scheduling.nodes.offerings import pool_labels
from domain.scheduling.pods.waiting import count_by_key
from domain.scheduling.results import Launch
from domain.state import made_from
from domain.state.cluster import Cluster
from domain.state.hashes import class_hash_annotations, pool_hash_annotations

_MOST_REQUIREMENTS = 100
# Keeps the annotation far below the 256 KiB that an object may have of them.
_MOST_KEYS_ELSEWHERE = 400


def claim_manifest(launch: Launch, name: str, cluster: Cluster) -> Json:
    """Returns the NodeClaim to create. Its hash is that of the pool as it was planned with, not as it is by now."""
    pool, template = launch.pool, launch.pool.spec.template
    node_class = cluster.node_class(pool.class_name)
    buffers = Counter(map(buffer_key, launch.buffer_pods))
    annotations = {
        **template.metadata.annotations,
        **pool_hash_annotations(pool, cluster.gates),
        **(class_hash_annotations(node_class) if node_class else {}),
        **made_from.to_annotation(names.POOL_FIELDS, made_from.pool_fields(pool, cluster.gates)),
        **(made_from.to_annotation(names.CLASS_FIELDS, made_from.class_fields(node_class)) if node_class else {}),
        **planned_pods_annotation(PlannedPods(count_by_key(launch.pods), _elsewhere(launch, cluster), buffers)),
        names.MIN_VALUES_RELAXED: "true" if launch.min_values_relaxed else "false",
        **_assumptions(launch),
    }
    owner = {"apiVersion": f"{names.KARPENTER}/v1", "kind": "NodePool", "name": pool.name, "uid": pool.metadata.uid}
    spec = {field: value for field, value in template.spec.to_wire().items() if value}
    for taints in ("taints", "startupTaints"):
        if taints in spec:
            spec[taints] = [{field: value for field, value in taint.items() if value} for taint in spec[taints]]
    return {
        "apiVersion": f"{names.KARPENTER}/v1",
        "kind": "NodeClaim",
        "metadata": {
            "name": name,
            "labels": {**launch.custom_labels, **pool_labels(pool), **launch.instance_type.labels},
            "annotations": annotations,
            "finalizers": [names.TERMINATION_FINALIZER],
            "ownerReferences": [{**owner, "blockOwnerDeletion": True}],
        },
        "spec": {
            **spec,
            "requirements": [each.to_wire() for each in _requirements(launch)],
            "resources": {"requests": format_resources(dict(sorted(launch.requests.items())))},
        },
    }


def _assumptions(launch: Launch) -> dict[str, str]:
    overlaid = launch.instance_type.overlaid
    notes = {
        names.PRICE_OVERLAY_APPLIED: "" if overlaid.price is None else "true",
        names.CAPACITY_OVERLAY_APPLIED: "true" if overlaid.capacity else "",
        names.REQUESTED_DRA_DRIVERS: NVIDIA_DRIVER if launch.requests.get(CLAIMED_GPUS) else "",
    }
    return {key: text for key, text in notes.items() if text}


def _elsewhere(launch: Launch, cluster: Cluster) -> dict[str, Counter[str]]:
    elsewhere, keys = {}, 0
    for placement in launch.elsewhere:
        coming, present = count_by_key(placement.pods), count_by_key(cluster.pods_on(placement.node))
        counts = Counter({key: count + present[key] for key, count in coming.items()})
        claim = cluster.node_claim(placement.claim)
        own = planned_pods(claim).pods if claim else Counter()
        if beyond := Counter({key: count for key, count in counts.items() if count > own[key]}):
            keys += len(beyond)
            if keys > _MOST_KEYS_ELSEWHERE:
                break
            elsewhere[placement.claim or placement.node] = beyond
    return elsewhere


def _requirements(launch: Launch) -> list[Expression]:
    decided = {
        names.INSTANCE_TYPE: launch.instance_type.name,
        names.CAPACITY_TYPE: names.ON_DEMAND,
        **launch.custom_labels,
    }
    pinned = [Expression(key=key, operator="In", values=(value,)) for key, value in decided.items()]
    # With the instance type fixed the rest only inform, so they lose `minValues` and are the first to be cut.
    inherited = [
        each.model_copy(update={"min_values": None})
        for each in launch.pool.spec.template.spec.requirements
        if canonical_key(each.key) not in decided
    ]
    return [*pinned, *inherited][:_MOST_REQUIREMENTS]
