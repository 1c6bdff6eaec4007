"""Seeded workloads, one for each kind of constraint, as manifests that a real API server accepts."""

from dataclasses import dataclass, field

from domain.apis import names
from tests.domain.scheduling.builders import away_from, near, node_affinity, spread
from tests.support import manifests
from tests.support.objects import expression, taint

RACK = "example.com/rack"


@dataclass
class App:
    name: str
    replicas: int
    spec: dict
    labels: dict = field(default_factory=dict)
    # For each volume of each pod, the rack that it is in.
    volumes: tuple = ()


@dataclass
class Case:
    apps: list
    # What kube-scheduler says of a pod too many.
    refusal: str
    # Keywords for `objects.pool`.
    pools: list = field(default_factory=lambda: [{}])
    objects: list = field(default_factory=list)
    # How many of the pods no plan can place.
    left_out: int = 0


def asks(millicores, **more):
    return {"image": "pause", "resources": {"requests": {"cpu": f"{millicores}m"}}, **more}


def app(name, replicas, millicores=50, *, labels=None, volumes=(), **spec):
    return App(name, replicas, {"containers": [asks(millicores, name="main")], **spec}, labels or {}, volumes)


def racks(*values, **more):
    return {"requirements": [expression(RACK, "In", *values)], **more}


def sidecars(rng):
    sidecar = asks(rng.randrange(200, 400), name="proxy", restartPolicy="Always")
    setup = asks(rng.randrange(600, 900), name="setup")
    apps = [
        app("before", 3, 100, initContainers=[sidecar, setup]),
        app("after", 3, 100, initContainers=[setup, sidecar]),
        app("beside", 3, rng.randrange(100, 300), initContainers=[sidecar]),
    ]
    return Case(apps, "Insufficient cpu")


def pod_level_resources_and_overhead(rng):
    runtime = {
        "kind": "RuntimeClass",
        "metadata": {"name": f"boxed-{rng.getrandbits(32)}"},
        "handler": "boxed",
        "overhead": {"podFixed": {"cpu": f"{rng.randrange(300, 500)}m"}},
    }
    whole = {"requests": {"cpu": f"{rng.randrange(500, 800)}m"}}
    boxed = {"runtimeClassName": runtime["metadata"]["name"]}
    apps = [app("whole", 3, resources=whole), app("boxed", 4, 200, **boxed), app("both", 2, resources=whole, **boxed)]
    return Case(apps, "Insufficient cpu", objects=[runtime])


def node_selectors_and_affinity(rng):
    one, other, third = rng.sample("abc", 3)
    impossible, large = [expression(RACK, "In", "z")], [expression(names.INSTANCE_CPU, "Gt", "2")]
    apps = [
        app("selector", 2, nodeSelector={RACK: one}),
        app("elsewhere", 2, affinity=node_affinity([expression(RACK, "NotIn", one, third)])),
        app("second-term", 2, affinity=node_affinity(impossible, [*large, expression(RACK, "NotIn", other)])),
    ]
    return Case(apps, "node affinity/selector", [racks(*"abc")])


def taints(rng):
    effect = rng.choice(["NoSchedule", "NoExecute"])
    apps = [
        app("plain", 2),
        app("ml", 2, tolerations=[{"key": "team", "value": "ml", "effect": effect}]),
        app("other-team", 2, tolerations=[{"key": "team", "value": "web"}]),
        app("any-team", 2, tolerations=[{"key": "team", "operator": "Exists"}]),
    ]
    return Case(apps, "untolerated taint", [{"weight": 10, "taints": [taint("team", effect, "ml")]}, {}])


def spread_over_nodes(rng):
    # With Ignore the cluster's first node counts too, so the least is 0, as Tenon always takes it to be.
    rule = spread("web", maxSkew=rng.choice([1, 2]), nodeAffinityPolicy="Ignore", matchLabelKeys=["version"])
    apps = [
        app(version, 3, labels={"app": "web", "version": version}, topologySpreadConstraints=[rule])
        for version in ("old", "new")
    ]
    return Case(apps, "topology spread constraints")


def spread_over_racks(rng):
    two_racks = node_affinity([expression(RACK, "In", *rng.sample("abc", 2))])
    apps = [
        app("even", rng.choice([4, 5]), topologySpreadConstraints=[spread("even", RACK, maxSkew=1)]),
        app("few-domains", 8, topologySpreadConstraints=[spread("few-domains", RACK, maxSkew=2, minDomains=4)]),
        app("narrow", 5, affinity=two_racks, topologySpreadConstraints=[spread("narrow", RACK, maxSkew=1)]),
    ]
    return Case(apps, "topology spread constraints", [racks(*"abc")], left_out=2)


def spread_policies(rng):
    def spreading(name, policy, **spec):
        rule = spread(name, RACK, maxSkew=1, **policy)
        return app(name, 3, rng.randrange(50, 150), topologySpreadConstraints=[rule], **spec)

    apps = [
        app("tenant", 1, nodeSelector={RACK: "c"}, tolerations=[{"key": "team", "operator": "Exists"}]),
        spreading("heeds-taints", {"nodeTaintsPolicy": "Honor"}),
        spreading("ignores-taints", {"nodeTaintsPolicy": "Ignore"}),
        spreading("ignores-affinity", {"nodeAffinityPolicy": "Ignore"}, nodeSelector={RACK: "a"}),
    ]
    return Case(apps, "topology spread constraints", [racks(*"ab"), racks("c", taints=[taint("team")])], left_out=3)


def pod_affinity(rng):
    apps = [
        app("cache", 1, rng.randrange(200, 600), nodeSelector={RACK: "a"}),
        app("client", 3, affinity=near("cache")),
        app("flock", rng.choice([2, 3]), 300, affinity=near("flock")),
        app("store", 1, nodeSelector={RACK: "b"}),
        app("reader", 2, affinity=near("store", RACK)),
    ]
    return Case(apps, "pod affinity rules", [racks(*"ab")])


def pod_anti_affinity(rng):
    apps = [
        app("apart", rng.choice([2, 3]), affinity=away_from("apart")),
        app("one-a-rack", 3, affinity=away_from("one-a-rack", RACK)),
        app("shy", 1, affinity=away_from("noisy")),
        app("noisy", 2),
    ]
    return Case(apps, "anti-affinity rules", [racks(*"ab")], left_out=1)


def host_ports(rng):
    number = rng.randrange(8000, 9000)

    def listening(name, **port):
        ports = [{"containerPort": 80, "hostPort": number, **port}]
        return App(name, 2, {"containers": [asks(50, name="main", ports=ports)]})

    apps = [listening("any"), listening("udp", protocol="UDP")]
    return Case([*apps, listening("one", hostIP="127.0.0.2"), listening("other", hostIP="127.0.0.3")], "free ports")


def volume_topology(rng):
    return Case([app(rack, 2, volumes=[rack]) for rack in rng.sample("abc", 2)], "PersistentVolume", [racks(*"abc")])


def attach_limits(rng):
    return Case([app("db", 5, volumes="a" * rng.choice([2, 3]))], "max volume count", [racks("a")])


def daemon_sets_with_limit_range_defaults(rng):
    defaults = {"type": "Container", "defaultRequest": {"cpu": f"{rng.randrange(400, 600)}m"}}
    limit_range = {"kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": {"limits": [defaults]}}
    agent = manifests.daemon_set()
    del agent["spec"]["template"]["spec"]["containers"][0]["resources"]
    apps = [app("web", 6, rng.randrange(350, 450)), app("job", 3, rng.randrange(700, 900))]
    return Case(apps, "Insufficient cpu", objects=[limit_range, agent])


CASES = [
    sidecars,
    pod_level_resources_and_overhead,
    node_selectors_and_affinity,
    taints,
    spread_over_nodes,
    spread_over_racks,
    spread_policies,
    pod_affinity,
    pod_anti_affinity,
    host_ports,
    volume_topology,
    attach_limits,
    daemon_sets_with_limit_range_defaults,
]
