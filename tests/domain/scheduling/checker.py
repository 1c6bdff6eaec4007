"""A second opinion on a plan, written from kube-scheduler's filters. It shares no logic with the scheduler."""

import random
from collections import Counter
from dataclasses import dataclass, field

from domain.apis import names
from domain.apis.pod import Pod
from domain.scheduling.node_claims import claim_manifest


@dataclass
class Machine:
    labels: dict
    taints: tuple
    allocatable: dict
    volume_slots: int
    pods: list = field(default_factory=list)


def faults(cluster, options, result):
    """Everything that is wrong with the plan. It expects open nodes that run their DaemonSets, and no others."""
    machines = {
        node.name: Machine(dict(node.labels), node.spec.taints, node.status.allocatable, 999) for node in cluster.nodes
    }
    for pod in cluster.pods:
        if pod.spec.node_name:
            machines[pod.spec.node_name].pods.append(pod)
    moves = [(pod, machines[each.node]) for each in result.existing for pod in each.pods]
    found = []
    for number, launch in enumerate(result.launches):
        machine = machines[f"new-{number}"] = _launched(launch, f"new-{number}", cluster)
        moves += [(pod, machine) for pod in launch.pods]
        if not all(_holds(each, machine.labels) for each in launch.pool.spec.template.spec.requirements):
            found.append(f"pool {launch.pool.name} does not allow {launch.instance_type.name}")
        if not launch.pods:
            found.append("a node is bought for nothing")
    handled = Counter([pod.key for pod, _ in moves] + [each.pod.key for each in result.unschedulable])
    if handled != Counter(pod.key for pod in cluster.pods if not pod.spec.node_name):
        found.append("not every pending pod is handled exactly once")
    if result.launches and len(machines) > options.max_nodes:
        found.append("too many nodes")
    return found + _passed_limits(cluster, result) + _bind_in_some_order(moves, list(machines.values()))


def _launched(launch, name, cluster):
    labels = {**claim_manifest(launch, name, cluster)["metadata"]["labels"], names.HOSTNAME: name}
    slots = min(max(int(labels[names.INSTANCE_MEMORY]) // 1024, 8), 64) - 1
    machine = Machine(labels, launch.pool.spec.template.spec.taints, launch.instance_type.allocatable, slots)
    machine.pods += [pod for pod in map(_daemon_pod, cluster.daemon_sets) if _accepts(pod, machine)]
    return machine


def _daemon_pod(daemon_set):
    return Pod(metadata=daemon_set.spec.template.metadata, spec=daemon_set.spec.template.spec)


def _passed_limits(cluster, result):
    found = []
    for pool in cluster.node_pools:
        new = [launch.instance_type.capacity for launch in result.launches if launch.pool.name == pool.name]
        old = [node.status.capacity for node in cluster.nodes if node.labels.get(names.NODE_POOL) == pool.name]
        for name, limit in pool.spec.limits.items():
            if new and sum(1 if name == "nodes" else each[name] for each in old + new) > limit:
                found.append(f"pool {pool.name} passes its limit on {name}")
    return found


def _bind_in_some_order(moves, machines):
    """kube-scheduler retries pods until none can be bound, so one order that works is enough."""
    before, shuffler = [list(machine.pods) for machine in machines], random.Random(0)
    for _ in range(300):
        for machine, pods in zip(machines, before, strict=True):
            machine.pods = list(pods)
        waiting = shuffler.sample(moves, len(moves))
        while True:
            stuck = []
            for pod, machine in waiting:
                if reason := _filter(pod, machine, machines):
                    stuck.append((pod, machine, reason))
                else:
                    machine.pods.append(pod)
            if not stuck:
                return []
            if len(stuck) == len(waiting):
                break
            waiting = [(pod, machine) for pod, machine, _ in stuck]
    return [f"{pod.name}: {reason}" for pod, _, reason in stuck]


def _filter(pod, machine, machines):
    together = [*machine.pods, pod]
    used = Counter({"pods": len(together)})
    for each in together:
        for container in each.spec.containers:
            used.update(container.resources.requests)
    ports = [port.host_port for each in together for container in each.spec.containers for port in container.ports]
    checks = {
        "labels or taints": lambda: _accepts(pod, machine),
        "resources": lambda: all(amount <= machine.allocatable.get(name, 0) for name, amount in used.items()),
        "ports": lambda: all(ports.count(p.host_port) == 1 for each in pod.spec.containers for p in each.ports),
        "volumes": lambda: len({name for each in together for name in each.pvc_names}) <= machine.volume_slots,
        "anti-affinity": lambda: _apart(pod, machine, machines),
        "affinity": lambda: _together(pod, machine, machines),
        "spread": lambda: _spread(pod, machine, machines),
    }
    return next((name for name, check in checks.items() if not check()), None)


def _holds(expression, labels):
    value, values = labels.get(expression.key), expression.values
    return {
        "In": lambda: value in values,
        "NotIn": lambda: value not in values,
        "Exists": lambda: value is not None,
        "DoesNotExist": lambda: value is None,
        "Gt": lambda: value is not None and value.isdigit() and int(value) > int(values[0]),
        "Lt": lambda: value is not None and value.isdigit() and int(value) < int(values[0]),
    }[expression.operator]()


def _selects(pod, machine):
    required = pod.spec.affinity.node_affinity.required
    return pod.spec.node_selector.items() <= machine.labels.items() and (
        required is None
        or any(
            all(_holds(each, machine.labels) for each in term.match_expressions)
            for term in required.node_selector_terms
        )
    )


def _accepts(pod, machine):
    tolerated = {each.key for each in pod.spec.tolerations}
    blocking = {taint.key for taint in machine.taints if taint.effect != "PreferNoSchedule"}
    return _selects(pod, machine) and blocking <= tolerated


def _matches(term, pod):
    return term.label_selector.match_labels.items() <= pod.labels.items()


def _neighbours(key, machine, machines):
    value = machine.labels.get(key)
    return [pod for other in machines if value is not None and other.labels.get(key) == value for pod in other.pods]


def _apart(pod, machine, machines):
    for term in pod.spec.affinity.pod_anti_affinity.required:
        if any(_matches(term, other) for other in _neighbours(term.topology_key, machine, machines)):
            return False
    return not any(
        _matches(term, pod) and each.labels.get(term.topology_key, 1) == machine.labels.get(term.topology_key, 2)
        for each in machines
        for other in each.pods
        for term in other.spec.affinity.pod_anti_affinity.required
    )


def _together(pod, machine, machines):
    terms = pod.spec.affinity.pod_affinity.required

    def wanted(other):
        return all(_matches(term, other) for term in terms)

    if any(term.topology_key not in machine.labels for term in terms):
        return False
    if all(any(map(wanted, _neighbours(term.topology_key, machine, machines))) for term in terms):
        return True
    counted = [each for each in machines if any(term.topology_key in each.labels for term in terms)]
    return wanted(pod) and not any(wanted(other) for each in counted for other in each.pods)


def _spread(pod, machine, machines):
    hard = [each for each in pod.spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]
    if any(each.topology_key not in machine.labels for each in hard):
        return False
    for each in hard:
        counts = Counter()
        for other in machines:
            if _selects(pod, other) and all(rule.topology_key in other.labels for rule in hard):
                counts[other.labels[each.topology_key]] += sum(_matches(each, member) for member in other.pods)
        least = min(counts.values()) if len(counts) >= (each.min_domains or 1) else 0
        if counts[machine.labels[each.topology_key]] + _matches(each, pod) - least > each.max_skew:
            return False
    return True
