"""Seeded clusters that mix every kind of constraint."""

import random

from domain.apis import names
from domain.state.options import SchedulingOptions
from tests.domain.scheduling.builders import BLOCK_STORAGE, away_from, mounts, near, node_affinity, spread, volume_claim
from tests.support.objects import claim, cluster, container, daemon_set, expression, node, opened, pod, pool, taint

_KEYS = [names.HOSTNAME, names.HOSTNAME, names.ZONE, "rack", "rack"]
_TOLERANT = [{"key": "special", "operator": "Exists"}]


def random_cluster(seed):
    rng = random.Random(seed)
    apps = [f"app{number}" for number in range(rng.randint(1, 7))]
    pods = [each for app in apps for each in _replicas(rng, app, apps)]
    daemons = [
        daemon_set("everywhere", "200m", tolerations=_TOLERANT),
        daemon_set("dedicated-only", "300m", nodeSelector={names.INSTANCE_CLASS: "dedicated"}),
    ]
    pvcs = [volume_claim(name) for name in sorted({n for each in pods for n in each.pvc_names})]
    made = cluster(
        _pools(rng),
        _nodes(rng, apps),
        pods,
        daemons[: rng.randint(0, 2)],
        pvcs=pvcs,
        storage_classes=[BLOCK_STORAGE],
    )
    policy = rng.choice(["Respect", "Respect", "Ignore"])
    return made, SchedulingOptions(max_nodes=rng.choice([250, 250, 250, 12, 6]), preference_policy=policy)


def _pools(rng):
    racks = expression("rack", "In", *"abc"[: rng.randint(1, 3)])
    classes = expression(names.INSTANCE_CLASS, "In", "standard", "dedicated")
    limits = rng.choice([{}, {}, {}, {"cpu": "12"}, {"nodes": "4"}, {"memory": "40Gi", "cpu": "30"}])
    small = expression(names.INSTANCE_CPU, "Lt", "9")
    other = pool(
        "other",
        requirements=[small],
        labels=rng.choice([{}, {"rack": "a"}, {"rack": "d"}]),
        taints=rng.choice([[], [taint("special")], [taint("soft", "PreferNoSchedule")]]),
        weight=rng.choice([0, 10]),
        limits=rng.choice([{}, {"cpu": "8"}]),
    )
    return [pool(requirements=[racks, classes], limits=limits), other][: rng.randint(1, 2)]


def _nodes(rng, apps):
    objects = []
    for number in range(rng.choice([0, 0, 1, 3])):
        name = f"old-{number}"
        objects += opened(claim(name, labels={"rack": rng.choice("ab")})) if rng.random() < 0.7 else [node(name)]
        for resident in range(rng.randint(0, 3)):
            affinity = away_from(rng.choice(apps), rng.choice(_KEYS)) if rng.random() < 0.1 else {}
            labels = {"app": rng.choice(apps)}
            objects.append(pod(f"{name}-{resident}", "700m", node=name, labels=labels, affinity=affinity))
    return objects


def _replicas(rng, app, apps):
    def some_app():
        return app if rng.random() < 0.7 else rng.choice(apps)

    def rule(build):
        return build(some_app(), rng.choice(_KEYS), required=rng.random() < 0.7)

    terms = [
        [expression("rack", rng.choice(["In", "NotIn"]), rng.choice("abd"))],
        [expression(names.INSTANCE_CLASS, "In", rng.choice(["dedicated", "highmem"]))],
        [expression(names.INSTANCE_CPU, "Gt", "3")],
    ]
    affinity = {
        **(node_affinity(*rng.sample(terms, rng.randint(0, 2)), preferred=terms[:1]) if rng.random() < 0.3 else {}),
        **(rule(near) if rng.random() < 0.2 else {}),
        **(rule(away_from) if rng.random() < 0.25 else {}),
    }
    spreads = [{**rule(spread), "maxSkew": rng.randint(1, 3)} for _ in range(rng.choice([0, 0, 1, 1, 2]))]
    ports = [{"hostPort": rng.choice([80, 443])}] if rng.random() < 0.1 else []
    size = rng.choice(["50m", "250m", "600m", "1100m", "2500m"]), rng.choice(["64Mi", "700Mi", "2Gi", "5Gi"])
    spec = {
        "containers": [container(*size, ports=ports)],
        "affinity": affinity,
        "topologySpreadConstraints": list({each["topologyKey"]: each for each in spreads}.values()),
        "tolerations": rng.choice([[], _TOLERANT]),
    }
    stateful, shared = rng.random() < 0.2, [f"{app}-shared"] * (rng.random() < 0.1)
    return [
        pod(
            f"{app}-{number}",
            labels={"app": app},
            owner=f"{'StatefulSet' if stateful else 'ReplicaSet'}/{app}",
            volumes=mounts(*shared, *[f"{app}-{number}-{disk}" for disk in "ab" if stateful]),
            **spec,
        )
        for number in range(rng.choice([1, 2, 3, 5, 9]))
    ]
