"""The DaemonSet pods that a node will get."""

from collections import defaultdict
from dataclasses import dataclass

from domain.apis.meta import Toleration
from domain.apis.pod import Pod, PodSpec
from domain.apis.quantity import Resources
from domain.apis.workloads import DaemonSet
from domain.pods.requests import HostPort, host_ports, largest, pod_requests, with_admission_defaults
from domain.scheduling.pods.node_rules import NODE_NAME, NodeRules, NodeTraits, required_terms
from domain.scheduling.pods.waiting import uses_dra
from domain.state.cluster import Cluster
from domain.state.gates import DRA
from domain.state.predictions import Workload

# The DaemonSet controller adds these to every pod that it makes.
_AUTOMATIC_TOLERATIONS = tuple(
    Toleration(key=f"node.kubernetes.io/{state}", operator="Exists")
    for state in ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)


@dataclass(frozen=True, eq=False)
class Daemon:
    key: str
    pod: Pod
    requests: Resources
    ports: tuple[HostPort, ...]
    nodes: NodeRules
    # Whether `requests` come from a VerticalPodAutoscaler, and so say nothing of the pods that run already.
    predicted: bool = False

    def runs_on(self, traits: NodeTraits, allocatable: Resources) -> bool:
        """Whether the DaemonSet's pod can run on such a node. On one that wholly lacks its device, it stays pending."""
        devices = (name for name, amount in self.requests.items() if amount and "/" in name)
        return self.nodes.admits(traits) and all(allocatable.get(name) for name in devices)


def daemon_set_key(pod: Pod) -> str | None:
    owner = next((each for each in pod.metadata.owner_references if each.kind == "DaemonSet"), None)
    return f"{pod.namespace}/{owner.name}" if owner else None


def read_daemons(cluster: Cluster) -> tuple[Daemon, ...]:
    live = defaultdict(list)
    for pod in cluster.pods if cluster.daemon_sets else ():
        if (key := daemon_set_key(pod)) and pod.active:
            live[key].append(pod)
    daemons = [
        _daemon(daemon_set, live[daemon_set.key], cluster)
        for daemon_set in sorted(cluster.daemon_sets, key=lambda each: each.key)
        if not daemon_set.deleting
    ]
    return tuple(each for each in daemons if DRA in cluster.gates or not uses_dra(each.pod.spec))


def _daemon(daemon_set: DaemonSet, live: list[Pod], cluster: Cluster) -> Daemon:
    template = daemon_set.spec.template
    spec = with_admission_defaults(template, daemon_set.namespace, cluster)
    model = Pod(metadata=template.metadata.model_copy(update={"namespace": daemon_set.namespace}), spec=spec)
    # A live pod shows what webhooks add. Where it may run comes from the template, as each pod is tied to its node.
    pod = max(live, key=lambda each: (each.metadata.creation_timestamp or cluster.now, each.name), default=model)
    if spec.node_name:
        spec = spec.model_copy(update={"node_selector": {**spec.node_selector, NODE_NAME: spec.node_name}})
    nodes = NodeRules(required_terms(spec), spec.tolerations + pod.spec.tolerations + _AUTOMATIC_TOLERATIONS)
    coming = cluster.predictions.recreated(pod, Workload(daemon_set.namespace, "DaemonSet", daemon_set.name))
    requests, ports = pod_requests(coming), host_ports(pod.spec)
    if pod is not model and not _is_current(pod, daemon_set):
        # A new node gets the edited template, but what webhooks will make of that is unknown, so both must fit.
        edited = model.model_copy(update={"spec": _with_injected(spec, pod.spec)})
        requests = requests if coming is not pod else largest([requests, pod_requests(edited)])
        ports = tuple(dict.fromkeys(ports + host_ports(edited.spec)))
    return Daemon(daemon_set.key, pod, requests, ports, nodes, coming is not pod)


def _is_current(pod: Pod, daemon_set: DaemonSet) -> bool:
    """Whether the pod is known to have been made from the DaemonSet's present template."""
    generation = daemon_set.annotations.get("deprecated.daemonset.template.generation")
    return generation is not None and generation == pod.labels.get("pod-template-generation")


def _with_injected(template: PodSpec, live: PodSpec) -> PodSpec:
    """Returns the template with the containers that only the live pod has."""
    own = {each.name for each in template.containers + template.init_containers}
    added = {
        field: (*getattr(template, field), *(each for each in getattr(live, field) if each.name not in own))
        for field in ("containers", "init_containers")
    }
    return template.model_copy(update=added)
