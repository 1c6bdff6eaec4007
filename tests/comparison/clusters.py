"""Seeded clusters that mix every kind of constraint, as manifests that a real API server accepts."""

import random
from dataclasses import dataclass

from domain.apis import names
from tests.domain.scheduling.builders import away_from, near, node_affinity, spread
from tests.support import manifests
from tests.support.objects import expression, taint
from tests.support.scheduler_cases import RACK, App, Case, asks, racks
from tests.support.scheduler_trial import PLANS

_TOLERANT = [{"key": "special", "operator": "Exists"}]


@dataclass
class OldNode:
    plan: str
    rack: str
    # Each app has one pod there, which is terminating if the flag is set.
    residents: list[tuple[App, bool]]


def mixed_cluster(seed):
    """Returns the pending pods, pools and DaemonSets, and the nodes that are there already."""
    rng = random.Random(seed)
    labels = [f"app{number}" for number in range(rng.randint(2, 5))]
    apps = [_app(rng, name, labels) for name in labels]
    old = [_old_node(rng, labels) for _ in range(rng.choice([0, 1, 1, 2]))]
    return Case(apps, "", _pools(rng), rng.sample(_daemon_sets(), rng.randint(0, 2))), old


def _pools(rng):
    main = racks(*"abc"[: rng.randint(1, 3)], limits=rng.choice([{}, {}, {}, {"cpu": "8"}, {"nodes": "3"}]))
    taints = rng.choice([[], [taint("special")], [taint("soft", "PreferNoSchedule")]])
    other = rng.choice([{}, racks("a"), racks("d")]) | {"taints": taints, "weight": rng.choice([0, 10])}
    return [main, other | {"limits": rng.choice([{}, {"cpu": "4"}])}][: rng.randint(1, 2)]


def _daemon_sets():
    everywhere = {"tolerations": [{"operator": "Exists"}]}
    exporter = manifests.daemon_set("exporter", "300m", nodeSelector={names.INSTANCE_TYPE: PLANS[0]}, **everywhere)
    exporter["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 443, "hostPort": 443}]
    return [manifests.daemon_set("agent", "200m", **everywhere), exporter]


def _old_node(rng, labels):
    def resident():
        affinity = away_from(rng.choice(labels), _key(rng)) if rng.random() < 0.2 else {}
        spec = {"containers": [asks(rng.choice([100, 400]), name="main")], "affinity": affinity}
        return App("resident", 1, spec, {"app": rng.choice([*labels, "other"])}), rng.random() < 0.35

    return OldNode(rng.choice(PLANS), rng.choice("ab"), [resident() for _ in range(rng.randint(0, 3))])


def _key(rng):
    return rng.choice([names.HOSTNAME, RACK])


def _app(rng, name, labels):
    def rule(build, own_share, **more):
        about = name if rng.random() < own_share else rng.choice(labels)
        return build(about, _key(rng), required=rng.random() < 0.75, **more)

    terms = [
        [expression(RACK, rng.choice(["In", "NotIn"]), rng.choice("abd"))],
        [expression(names.INSTANCE_TYPE, "In", rng.choice(PLANS))],
    ]
    affinity = {
        **(node_affinity(*rng.sample(terms, rng.randint(0, 2)), preferred=terms[:1]) if rng.random() < 0.3 else {}),
        **(rule(near, 0.4) if rng.random() < 0.25 else {}),
        **(rule(away_from, 0.6) if rng.random() < 0.25 else {}),
    }
    policies = rng.choice([{}, {}, {"nodeTaintsPolicy": "Honor"}])
    spreads = [rule(spread, 0.8, maxSkew=rng.randint(1, 2), **policies) for _ in range(rng.choice([0, 0, 1, 1, 2]))]
    ports = [{"containerPort": 80, "hostPort": rng.choice([80, 443])}] if rng.random() < 0.15 else []
    spec = {
        "containers": [asks(rng.choice([50, 250, 600, 1100, 2500]), name="main", ports=ports)],
        "affinity": affinity,
        "topologySpreadConstraints": list({each["topologyKey"]: each for each in spreads}.values()),
        "tolerations": rng.choice([[], _TOLERANT]),
    }
    volumes = rng.choice("abd") * rng.choice([1, 3]) if rng.random() < 0.12 else ()
    return App(name, rng.choice([1, 2, 3, 4]), spec, volumes=volumes)
