"""Makes the pods that the input's workloads would make, as the API server would admit them, and their PVCs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from domain.apis.meta import Condition, ObjectMeta, OwnerReference
from domain.apis.pod import ClaimSource, Pod, PodSpec, PodStatus, PodTemplate, Volume, VolumeClaimTemplate
from domain.apis.storage import PersistentVolumeClaim
from domain.manifests import models
from domain.manifests.inventory import Inventory, ManifestError
from domain.pods.requests import with_admission_defaults
from domain.state.cluster import Cluster

# The most pods that Kubernetes itself supports in one cluster.
MOST_PODS = 150_000

_BUILT_IN_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_UNSCHEDULABLE = (Condition(type="PodScheduled", status="False", reason="Unschedulable"),)
_PENDING = PodStatus(conditions=_UNSCHEDULABLE)

_Identity = tuple[str, str, str]


@dataclass
class Expansion:
    pods: list[Pod] = field(default_factory=list)
    pvcs: list[PersistentVolumeClaim] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def expand(inventory: Inventory, cluster: Cluster) -> Expansion:
    """Returns every pod of the input, given or implied. `cluster` supplies the admission defaults."""
    expansion = Expansion(pods=[_admitted(pod, cluster) for pod in inventory.of(Pod)])
    missing = list(_workloads_without_pods(inventory, expansion.notes))
    _refuse_too_many(inventory, missing)
    taken = {pod.key for pod in expansion.pods}
    for workload, count in missing:
        for pod in _replicas(workload, _pod_names(workload, count, taken), cluster):
            expansion.pods.append(_with_own_volumes(pod, workload, expansion.pvcs))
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


def _identity(workload: models.Workload) -> _Identity:
    return workload.kind, workload.namespace, workload.name


def _workloads_without_pods(inventory: Inventory, notes: list[str]) -> Iterator[tuple[models.Workload, int]]:
    counts = _PodCounts(inventory)
    minimums = {}
    for autoscaler in inventory.of(models.HorizontalPodAutoscaler):
        target = autoscaler.spec.scale_target_ref
        minimums[target.kind, autoscaler.namespace, target.name] = autoscaler.spec.min_replicas
    # StatefulSets go first, so that in a clash of names they keep theirs, which name their volumes too.
    for model in (models.StatefulSet, models.Deployment, models.ReplicaSet, models.Job):
        for workload in inventory.of(model):
            if workload.deleting or counts.deployment_of(workload):
                continue
            wanted, present = workload.wanted, counts.pods_of(workload)
            if workload.spec.replicas is None and _identity(workload) in minimums:
                wanted = minimums[_identity(workload)]
                notes.append(f"{workload} sets no replicas, so it has its autoscaler's minimum of {wanted}.")
            if not present:
                yield workload, wanted
            elif present < wanted and model is not models.Job:
                notes.append(f"{workload} asks for {wanted} pods, but the input has {present}; no more are planned.")


class _PodCounts:
    """Counts each workload's pods in the input. A dump may lack the ReplicaSets, or even the owner references."""

    def __init__(self, inventory: Inventory) -> None:
        self._deployments = inventory.objects[models.Deployment]
        self._owned: Counter[_Identity] = Counter()
        self._ownerless: defaultdict[tuple[str, str, str], list[Pod]] = defaultdict(list)
        parents = {each.key: self.deployment_of(each) for each in inventory.of(models.ReplicaSet)}
        for pod in inventory.of(Pod):
            if pod.finished and not pod.owned_by("Job"):
                continue
            for owner in pod.metadata.owner_references:
                self._owned[owner.kind, pod.namespace, owner.name] += 1
                if owner.kind == "ReplicaSet":
                    parent = parents.get(f"{pod.namespace}/{owner.name}", owner.name.rpartition("-")[0])
                    self._owned["Deployment", pod.namespace, parent] += 1
            if pod.spec.node_name and not pod.metadata.owner_references:
                for key, value in pod.labels.items():
                    self._ownerless[pod.namespace, key, value].append(pod)

    def deployment_of(self, workload: models.Workload) -> str:
        """Returns the name of the Deployment in the input that owns a ReplicaSet, or an empty string."""
        owners = (owner.name for owner in workload.metadata.owner_references if owner.kind == "Deployment")
        return next((name for name in owners if f"{workload.namespace}/{name}" in self._deployments), "")

    def pods_of(self, workload: models.Workload) -> int:
        selector = workload.spec.selector
        if (owned := self._owned[_identity(workload)]) or selector is None or not selector.match_labels:
            return owned
        groups = (self._ownerless.get((workload.namespace, *label), []) for label in selector.match_labels.items())
        return sum(selector.matches(pod.labels) for pod in min(groups, key=len))


def _refuse_too_many(inventory: Inventory, missing: Sequence[tuple[models.Workload, int]]) -> None:
    count = len(inventory.objects[Pod]) + sum(count for _, count in missing)
    if count <= MOST_PODS:
        return
    problem = f"the input comes to {count:,} pods; the most that can be planned is {MOST_PODS:,}"
    if not missing:
        raise ManifestError(f"{inventory.source_of(inventory.of(Pod)[MOST_PODS])}: {problem}")
    largest, _ = max(missing, key=lambda each: each[1])
    place = "spec.parallelism" if isinstance(largest, models.Job) else "spec.replicas"
    raise ManifestError(f"{inventory.source_of(largest)}: {largest}: {place}: {problem}")


def _pod_names(workload: models.Workload, count: int, taken: set[str]) -> list[str]:
    stem, start = workload.name, workload.spec.ordinals.start
    while True:
        names = [f"{stem}-{ordinal}" for ordinal in range(start, start + count)]
        keys = [f"{workload.namespace}/{name}" for name in names]
        if taken.isdisjoint(keys):
            taken.update(keys)
            return names
        stem = f"{stem}-{workload.kind.lower()}"


def _replicas(workload: models.Workload, names: Sequence[str], cluster: Cluster) -> Iterator[Pod]:
    """Yields pods that share one spec and one set of labels, so that the scheduler reads each once."""
    template = workload.spec.template
    labels = dict.fromkeys(workload.revision_labels, workload.name) | dict(template.metadata.labels)
    owner_kind = "ReplicaSet" if isinstance(workload, models.Deployment) else workload.kind
    metadata = ObjectMeta(
        namespace=workload.namespace,
        labels=labels,
        annotations=template.metadata.annotations,
        owner_references=(OwnerReference(kind=owner_kind, name=workload.name, controller=True),),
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
