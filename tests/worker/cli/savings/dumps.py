"""Dumps of clusters with fixed pools, and `tenon savings` run on them."""

import json

from typer.testing import CliRunner

from domain.apis import names
from tests.domain.manifests.manifest_builders import obj, owned_by, pod_spec
from tests.support import objects
from worker.cli.main import commands

POOL_ID = "lke.linode.com/pool-id"
SYSTEM_TAINT = objects.taint("CriticalAddonsOnly", value="true")


def lke_pool(number, plan, count, labels=None, **more):
    """Nodes named `n<number>-0` and so on."""
    labels = {POOL_ID: str(number), names.REGION: "us-east", **(labels or {})}
    nodes = (objects.node(f"n{number}-{at}", plan, labels=labels, **more) for at in range(count))
    return [{"apiVersion": "v1", "kind": "Node", **each.to_wire()} for each in nodes]


def running(app, *nodes, cpu="200m", memory="256Mi", owner="ReplicaSet", meta=None, **spec):
    """One pod on each of the nodes."""
    metadata = {"uid": app, "labels": {"app": app}, **(owned_by(owner, app) if owner else {}), **(meta or {})}
    resources = {"requests": {"cpu": cpu, "memory": memory}}
    return [
        obj(
            "Pod", f"{app}-{at}", metadata, spec=pod_spec(resources, nodeName=node, **spec), status={"phase": "Running"}
        )
        for at, node in enumerate(nodes)
    ]


def stack(plan="g6-standard-4"):
    """A tainted pool of one node, and a pool of three that are nearly empty."""
    system = lke_pool(1, "g6-standard-2", 1, taints=[SYSTEM_TAINT])
    return [*system, *lke_pool(2, plan, 3), *running("web", "n2-0", "n2-1", "n2-2")]


def run(bodies, *options):
    arguments = ["savings", "-f", "-", *map(str, options)]
    return CliRunner().invoke(commands, arguments, json.dumps(bodies), catch_exceptions=False).stdout


def estimated(bodies, *options):
    found = json.loads(run(bodies, "-o", "json", *options))
    parts = sum(each["monthlyPrice"] or 0 for each in found["launch"] + found["keep"])
    assert found["totalMonthlyPrice"]["after"] == parts + found["tenon"]["volumeMonthlyPrice"]
    return found


def kept(found):
    return {each["node"]: each["cause"] for each in found["keep"]}


def bought(found):
    return sorted(each["instanceType"] for each in found["launch"])


def has_note(found, *words):
    return any(all(word in note for word in words) for note in found["notes"])
