"""Builders of wire models and Clusters for tests of `domain/`. Fields are spelled as in manifests."""

from dataclasses import replace
from datetime import UTC, datetime

from domain.apis import names
from domain.apis.core import Node
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod
from domain.apis.quantity import format_resources
from domain.apis.workloads import DaemonSet
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import recorded_types
from domain.scheduling.node_claims import claim_manifest
from domain.state.cluster import Cluster

NOW = datetime(2026, 1, 5, 12, tzinfo=UTC)
LONG_AGO = datetime(2026, 1, 4, 12, tzinfo=UTC)
CATALOG = Catalog(linode_types=recorded_types())
CLASS_REF = {"group": names.LINODE, "kind": names.NODE_CLASS_KIND, "name": "default"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def expression(key, operator, *values, **more):
    return {"key": key, "operator": operator, "values": list(values), **more}


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "effect": effect, "value": value}


def container(cpu="100m", memory="128Mi", *, requests=None, **more):
    return {"name": "main", "resources": {"requests": {"cpu": cpu, "memory": memory, **(requests or {})}}, **more}


def pod(name="web-0", cpu="100m", memory="128Mi", *, node="", labels=None, owner=None, meta=None, status=None, **spec):
    """A pending pod, or with `node` a running one. `owner` is `Kind/name`; other keywords go into the spec."""
    metadata = {"name": name, "uid": f"uid-{name}", "labels": labels or {}, **(meta or {})}
    if owner:
        kind, owner_name = owner.split("/")
        metadata["ownerReferences"] = [{"kind": kind, "name": owner_name, "controller": True}]
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    pending = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    return Pod.model_validate(
        {
            "metadata": metadata,
            "spec": {"containers": [container(cpu, memory)], "nodeName": node, **spec},
            "status": {**(running if node else pending), **(status or {})},
        }
    )


def replicas(app, count, cpu="100m", memory="128Mi", *, first=0, **more):
    """A Deployment's pods, named `<app>-0` and so on, with the label `app`."""
    more = {"labels": {"app": app}, "owner": f"ReplicaSet/{app}", **more}
    return [pod(f"{app}-{number}", cpu, memory, **more) for number in range(first, first + count)]


def bound(pending, node_name):
    spec = pending.spec.model_copy(update={"node_name": node_name})
    status = pending.status.model_copy(update={"phase": "Running", "conditions": ()})
    return pending.model_copy(update={"spec": spec, "status": status})


def daemon_set(name="agent", cpu="100m", memory="64Mi", **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container(cpu, memory)], **spec}}
    return DaemonSet.model_validate({"metadata": {"name": name}, "spec": {"template": template}})


def node_class(name="default", **spec):
    return LinodeNodeClass.model_validate({"metadata": {"name": name}, "spec": spec})


def pool(name="default", *, plans=(), requirements=(), labels=None, taints=(), template=None, meta=None, **spec):
    """A NodePool. `template` adds to the template's spec; other keywords go into the pool's own."""
    requirements = [*requirements, *([expression(names.INSTANCE_TYPE, "In", *plans)] if plans else [])]
    node_spec = {"nodeClassRef": CLASS_REF, "requirements": requirements, "taints": list(taints), **(template or {})}
    return NodePool.model_validate(
        {
            "metadata": {"name": name, "uid": f"uid-{name}", **(meta or {})},
            "spec": {"template": {"metadata": {"labels": labels or {}}, "spec": node_spec}, **spec},
        }
    )


def instance_type(plan):
    return next(each for each in CATALOG.instance_types(node_class()) if each.name == plan)


def node(name="lke-1", plan="g6-standard-4", *, labels=None, taints=(), allocatable=None, meta=None, **spec):
    """A Ready node as LKE makes it: no zone label, and no claim."""
    kind = instance_type(plan)
    own = {names.HOSTNAME: name, **{key: kind.labels[key] for key in (names.INSTANCE_TYPE, names.ARCH, names.OS)}}
    return Node.model_validate(
        {
            "metadata": {"name": name, "labels": {**own, **(labels or {})}, **(meta or {})},
            "spec": {"providerID": f"linode://{name}", "taints": list(taints), **spec},
            "status": {
                "capacity": format_resources(kind.capacity),
                "allocatable": {**format_resources(kind.allocatable), **(allocatable or {})},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }
    )


def conditions(*kinds, since=LONG_AGO):
    return [{"type": kind, "status": "True", "reason": kind, "lastTransitionTime": since} for kind in kinds]


def claim(name="default-1", plan="g6-standard-4", *, pool="default", labels=None, meta=None, status=None, **spec):
    """A NodeClaim that nothing has been done about yet."""
    own = {**instance_type(plan).labels, names.NODE_POOL: pool, names.NODE_CLASS: "default"}
    metadata = {"name": name, "uid": f"uid-{name}", "creationTimestamp": LONG_AGO, "labels": {**own, **(labels or {})}}
    requirements = [expression(names.INSTANCE_TYPE, "In", plan)]
    return NodeClaim.model_validate(
        {
            "metadata": {**metadata, **(meta or {})},
            "spec": {"nodeClassRef": CLASS_REF, "requirements": requirements, **spec},
            "status": status or {},
        }
    )


def opened(unopened, *also, since=LONG_AGO):
    """The claim once it is initialized and has the conditions in `also`, and its Node, which has the same name."""
    labels = {**unopened.labels, names.REGISTERED: "true", names.INITIALIZED: "true"}
    taints = [each.to_wire() for each in unopened.spec.taints]
    its_node = node(unopened.name, unopened.instance_type, labels=labels, taints=taints)
    status = {
        "nodeName": its_node.name,
        "providerID": its_node.spec.provider_id,
        "conditions": conditions("Launched", "Registered", "Initialized", "Ready", *also, since=since),
    }
    return NodeClaim.model_validate({**unopened.to_wire(), "status": status}), its_node


def cluster(*objects, now=NOW, catalog=CATALOG, **more):
    """A Cluster of the objects, which may come in lists. It has the class `default`, and that pool unless given one."""
    flat = [each for given in objects for each in (given if isinstance(given, list | tuple) else [given])]

    def of(kind):
        return [each for each in flat if isinstance(each, kind)]

    found = {
        "node_classes": of(LinodeNodeClass) or [node_class()],
        "node_pools": of(NodePool) or [pool()],
        "node_claims": of(NodeClaim),
        "nodes": of(Node),
        "pods": of(Pod),
        "daemon_sets": of(DaemonSet),
    }
    assert all(isinstance(each, LinodeNodeClass | NodePool | NodeClaim | Node | Pod | DaemonSet) for each in flat)
    return Cluster(now=now, catalog=catalog, **{**found, **more})


def with_launches(before, result, prefix="new"):
    """The cluster once the result's claims have been created."""
    made = [claim_manifest(launch, f"{prefix}-{number:03}", before) for number, launch in enumerate(result.launches)]
    for manifest in made:
        manifest["metadata"]["creationTimestamp"] = before.now
    return replace(before, node_claims=[*before.node_claims, *map(NodeClaim.model_validate, made)])
