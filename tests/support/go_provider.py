"""A cluster as the Go provider leaves it. Built from a reading of its source, never from running it."""

from datetime import UTC, datetime, timedelta

from domain.apis import names
from tests.support import manifests
from tests.support.world import is_true, name_of

LEASE = "karpenter-leader-election"
HASHES = {
    names.POOL_HASH: "6821555240594823858",
    names.POOL_HASH_VERSION: "v3",
    names.CLASS_HASH: "11837466410926172203",
    names.CLASS_HASH_VERSION: "v1alpha1",
}


def pool_tags(world, node_pool="default"):
    cluster = world.sandbox.options.cluster_name
    return [
        f"{names.NODE_POOL}={node_pool}",
        f"{names.NODE_CLASS}=default",
        f"{names.LINODE}/lke-managed=true",
        f"lke-cluster-name={cluster}",
        f"kubernetes.io/cluster/{cluster}=owned",
    ]


async def shared_pool(world, claims, *, leftovers=0, plan="g6-standard-2", node_pool="default"):
    """One pool with a node for each named claim, and then the leftovers. The NodePool must exist."""
    labels = {names.NODE_POOL: node_pool, names.CAPACITY_TYPE: "on-demand", names.NODE_CLASS: "default"}
    pool = world.linode.add_pool(plan, len(claims) + leftovers, pool_tags(world, node_pool), labels)
    for name, member in zip(claims, pool.nodes, strict=False):
        await claim_node(world, name, member, node_pool)
    return pool


async def claim_node(world, name, member, node_pool="default"):
    """Gives one node of a pool an initialized NodeClaim, and returns the Node's name."""
    instance = world.linode.instances[member.instance_id]
    instance.tags = [*pool_tags(world, node_pool), f"karpenter.sh/nodeclaim={name}", f"Name={instance.label}"]

    async def settled():
        node = await world.kube.get("Node", instance.label)
        return node and is_true(node, "Ready") and not node["spec"].get("taints") and node

    node = await world.until(settled, f"Node {instance.label} to settle")
    labels = {
        names.NODE_POOL: node_pool,
        names.NODE_CLASS: "default",
        names.CAPACITY_TYPE: "on-demand",
        names.INSTANCE_TYPE: instance.type,
        names.ZONE: world.sandbox.options.region,
    }
    claim = manifests.node_claim(name, plans=[instance.type])
    claim["metadata"] |= {
        "labels": labels,
        "annotations": {**HASHES, names.TAGGED: "true", names.LAST_APPLIED_USER_TAGS: "[]"},
        "finalizers": [names.TERMINATION_FINALIZER],
        "ownerReferences": [_owner(await world.kube.get("NodePool", node_pool))],
    }
    claim = await world.kube.create(claim)
    status = {
        "providerID": f"linode://{instance.id}",
        "nodeName": name_of(node),
        "capacity": node["status"]["capacity"],
        "allocatable": node["status"]["allocatable"],
        "conditions": [_true(kind) for kind in ("Launched", "Registered", "Initialized", "Ready")],
    }
    await world.kube.patch("NodeClaim", name, {"status": status}, subresource="status")
    marks = {
        "labels": {**labels, names.REGISTERED: "true", names.INITIALIZED: "true"},
        "annotations": HASHES,
        "finalizers": [names.TERMINATION_FINALIZER],
        "ownerReferences": [_owner(claim)],
    }
    await world.kube.patch("Node", name_of(node), {"metadata": marks})
    return name_of(node)


def lease(holder="karpenter-6f8d-x7k2p_1b9e", *, seconds=3600, age=0, namespace="kube-system"):
    """Apply it with no holder to release it, as the controller does when it stops."""
    renewed = (datetime.now(UTC) - timedelta(seconds=age)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": LEASE, "namespace": namespace},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": renewed},
    }


def _true(kind):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now}


def _owner(obj):
    identity = {"name": name_of(obj), "uid": obj["metadata"]["uid"]}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **identity, "blockOwnerDeletion": True}
