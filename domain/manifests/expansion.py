"""Makes the pods that the input's workloads would make, as the API server would admit them, and their PVCs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from domain.apis.meta import Condition, ObjectMeta, OwnerReference
from domain.apis.pod import ClaimSource, Pod, PodSpec, PodStatus, PodTemplate, Volume, VolumeClaimTemplate
from domain.apis.storage import PersistentVolumeClaim
from domain.apis.workloads import DaemonSet
from domain.explain.left_out import Skipped
from domain.manifests import models
from domain.manifests.inventory import Inventory, ManifestError
from domain.manifests.rollouts import Controllers, Rollout
from domain.pods.requests import with_admission_defaults
from domain.state.cluster import Cluster

# The most pods that Kubernetes itself supports in one cluster.
MOST_PODS = 150_000

_BUILT_IN_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_UNSCHEDULABLE = (Condition(type="PodScheduled", status="False", reason="Unschedulable"),)
_PENDING = PodStatus(conditions=_UNSCHEDULABLE)


@dataclass
class Expansion:
    pods: list[Pod] = field(default_factory=list)
    pvcs: list[PersistentVolumeClaim] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # The running workloads that the input changes, and the running pods that their new templates replace.
    rolled_out: list[models.Workload] = field(default_factory=list)
    replaced_pods: list[Pod] = field(default_factory=list)
    # The edited DaemonSets, with the containers that webhooks add.
    daemon_sets: list[DaemonSet] = field(default_factory=list)

    def replace(self, pods: Sequence[Pod], owner: str) -> None:
        self.replaced_pods += [pod for pod in pods if pod.spec.node_name]
        self.skipped += [Skipped("Pod", pod.key, f"the rollout of {owner} replaces it") for pod in pods]


def _roll_out(controllers: Controllers, rollouts: Sequence[Rollout]) -> Expansion:
    """Returns an expansion that has no pods yet, and names as skipped those that the rollouts remove."""
    expansion = Expansion(notes=controllers.notes, skipped=list(controllers.skipped))
    for each in filter(lambda it: it.changes_running_workload, rollouts):
        expansion.rolled_out.append(each.workload)
        expansion.replace(each.replaced, str(each.workload))
        expansion.skipped += [Skipped("Pod", pod.key, f"{each.workload} no longer needs it") for pod in each.removed]
    for daemon_set, pods in controllers.edited_daemon_sets():
        expansion.daemon_sets.append(daemon_set)
        expansion.replace(pods, f"DaemonSet {daemon_set.key}")
    return expansion


def expand(inventory: Inventory, cluster: Cluster) -> Expansion:
    """Returns every pod of the input, given or implied. `cluster` supplies the admission defaults."""
    controllers = Controllers(inventory)
    rollouts = controllers.rollouts()
    expansion = _roll_out(controllers, rollouts)
    gone = {each.name for each in expansion.skipped if each.kind == "Pod"}
    expansion.pods = [_admitted(pod, cluster) for pod in inventory.of(Pod) if pod.key not in gone]
    _refuse_too_many(inventory, len(expansion.pods), rollouts)
    taken = {pod.key for pod in expansion.pods}
    for rollout in rollouts:
        for pod in _replicas(rollout, _pod_names(rollout, taken), cluster):
            expansion.pods.append(_with_own_volumes(pod, rollout.workload, expansion.pvcs))
    for pod in expansion.pods:
        expansion.pvcs.extend(
            _pvc(f"{pod.name}-{volume.name}", pod, volume.ephemeral.volume_claim_template)
            for volume in pod.spec.volumes
            if volume.ephemeral
        )
    return expansion


def _admitted(pod: Pod, cluster: Cluster) -> Pod:
    # A pod with a UID has been through admission, perhaps before today's LimitRanges existed.
    if not pod.metadata.uid:
        template = PodTemplate(metadata=pod.metadata, spec=pod.spec)
        pod = pod.model_copy(update={"spec": with_admission_defaults(template, pod.namespace, cluster)})
    if pod.spec.node_name or pod.spec.scheduling_gates or pod.unschedulable:
        return pod
    return pod.model_copy(update={"status": pod.status.model_copy(update={"conditions": _UNSCHEDULABLE})})


def with_priorities(pods: Sequence[Pod], classes: Sequence[models.PriorityClass]) -> list[Pod]:
    """Gives each new pod the priority of its class, which decides who is served under a spending cap."""
    default = min((each.value for each in classes if each.global_default), default=0)
    values = {"": default, **_BUILT_IN_PRIORITIES, **{each.name: each.value for each in classes}}
    # Replicas share one spec, which planning relies on for its speed.
    specs: dict[int, PodSpec] = {}

    def admitted(pod: Pod) -> Pod:
        spec = pod.spec
        if pod.metadata.uid or spec.priority or not (priority := values.get(spec.priority_class_name)):
            return pod
        if id(spec) not in specs:
            specs[id(spec)] = spec.model_copy(update={"priority": priority})
        return pod.model_copy(update={"spec": specs[id(spec)]})

    return [admitted(pod) for pod in pods]


def _refuse_too_many(inventory: Inventory, given: int, rollouts: Sequence[Rollout]) -> None:
    count = given + sum(each.new_pods for each in rollouts)
    if count <= MOST_PODS:
        return
    problem = f"the input comes to {count:,} pods; the most that can be planned is {MOST_PODS:,}"
    if not rollouts:
        raise ManifestError(f"{inventory.source_of(inventory.of(Pod)[MOST_PODS])}: {problem}")
    largest = max(rollouts, key=lambda each: each.new_pods).workload
    place = "spec.parallelism" if isinstance(largest, models.Job) else "spec.replicas"
    raise ManifestError(f"{inventory.source_of(largest)}: {largest}: {place}: {problem}")


def _pod_names(rollout: Rollout, taken: set[str]) -> list[str]:
    workload, staying = rollout.workload, {pod.name for pod in rollout.staying}
    stem, start = workload.name, workload.spec.ordinals.start
    while True:
        ordinals = range(start, start + rollout.new_pods + len(staying))
        names = [name for ordinal in ordinals if (name := f"{stem}-{ordinal}") not in staying][: rollout.new_pods]
        keys = [f"{workload.namespace}/{name}" for name in names]
        if taken.isdisjoint(keys):
            taken.update(keys)
            return names
        stem = f"{stem}-{workload.kind.lower()}"


def _replicas(rollout: Rollout, names: Sequence[str], cluster: Cluster) -> Iterator[Pod]:
    """Yields pods that share one spec and one set of labels, so that the scheduler reads each once."""
    workload, template = rollout.workload, rollout.workload.spec.template
    # Pods that join running ones are of the same revision.
    peer = rollout.staying[0] if rollout.staying and not rollout.replaced else Pod()
    revision = {key: peer.labels.get(key, workload.name) for key in workload.revision_labels}
    labels = revision | dict(template.metadata.labels)
    owner_kind = "ReplicaSet" if isinstance(workload, models.Deployment) else workload.kind
    metadata = ObjectMeta(
        namespace=workload.namespace,
        labels=labels,
        annotations=template.metadata.annotations,
        owner_references=(peer.controller or OwnerReference(kind=owner_kind, name=workload.name, controller=True),),
    )
    spec = with_admission_defaults(PodTemplate(metadata=metadata, spec=template.spec), workload.namespace, cluster)
    first = Pod(metadata=metadata, spec=spec, status=PodStatus() if spec.scheduling_gates else _PENDING)
    for name in names:
        yield first.model_copy(update={"metadata": metadata.model_copy(update={"name": name})})


def _with_own_volumes(pod: Pod, workload: models.Workload, pvcs: list[PersistentVolumeClaim]) -> Pod:
    if not workload.spec.volume_claim_templates:
        return pod
    volumes = {volume.name: volume for volume in pod.spec.volumes}
    for template in workload.spec.volume_claim_templates:
        name = template.metadata.name
        pvcs.append(_pvc(f"{name}-{pod.name}", pod, template))
        volumes[name] = Volume(name=name, persistent_volume_claim=ClaimSource(claim_name=pvcs[-1].name))
    spec: PodSpec = pod.spec.model_copy(update={"volumes": tuple(volumes.values())})
    return pod.model_copy(update={"spec": spec})


def _pvc(name: str, pod: Pod, template: VolumeClaimTemplate) -> PersistentVolumeClaim:
    metadata = ObjectMeta(name=name, namespace=pod.namespace, annotations=template.metadata.annotations)
    return PersistentVolumeClaim(metadata=metadata, spec=template.spec)
