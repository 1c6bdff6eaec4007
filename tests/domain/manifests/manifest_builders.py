"""Manifests as plain dicts, and the cluster that they come to."""

from datetime import UTC, datetime

from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import recorded_types
from domain.manifests.assembly import assemble
from domain.manifests.inventory import Document, take_inventory
from domain.manifests.kinds import KINDS
from worker.cli.plan.files import crd_of

CATALOG = Catalog(recorded_types())


def obj(kind, name, metadata=None, **fields):
    return {
        "apiVersion": KINDS[kind].api_version,
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
        **fields,
    }


def pod_spec(resources=None, **fields):
    return {"containers": [{"name": "main", "resources": resources or {"requests": {"cpu": "1"}}}], **fields}


def workload(kind="Deployment", name="web", pod=None, metadata=None, **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod or pod_spec()}
    return obj(kind, name, metadata, spec={"selector": {"matchLabels": labels}, "template": template, **spec})


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


def running_pod(name, metadata=None, node="lke1-1-a", phase="Running"):
    return obj("Pod", name, {"uid": name, **(metadata or {})}, spec=pod_spec(nodeName=node), status={"phase": phase})


def node(name="lke1-1-a", plan="g6-standard-2", region="us-east"):
    labels = {"node.kubernetes.io/instance-type": plan, "topology.kubernetes.io/region": region}
    room = {"cpu": "2", "memory": "3800Mi", "pods": "110"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return obj("Node", name, {"labels": labels}, status=status)


def inventory_of(*bodies, found_in_folder=False):
    documents = [Document(f"in.yaml:{line}", body, found_in_folder) for line, body in enumerate(bodies, start=1)]
    return take_inventory(documents, crd_of)


def assembled(*bodies):
    return assemble(inventory_of(*bodies), CATALOG, datetime(2025, 1, 1, tzinfo=UTC))


def pending(*bodies):
    return [pod.key for pod in assembled(*bodies).cluster.pods if pod.unschedulable]
